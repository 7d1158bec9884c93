import './pane.css';
import { MessagesSquare, SearchX, SlidersHorizontal, SquareTerminal } from 'lucide-react';
import { lazy, type ReactNode, Suspense, useState, useSyncExternalStore } from 'react';
import { Link, useParams } from 'wouter';
import { formatUsage } from '#arbiter/usage';
import { toPaneParams } from '#client/pane-params';
import type { PaneSummary } from '#protocol/methods/inbox';
import { sanitizeLine } from '#protocol/text';
import { Button } from '../../components/button.tsx';
import { EmptyState, Loading } from '../../components/feedback.tsx';
import { Screen } from '../../components/screen.tsx';
import { getPaneState, StateBadge } from '../../components/state-badge.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useQuery } from '../../connection/hooks.ts';
import { useDevice, useHasFullAccess, useOverview } from '../../connection/session.ts';
import { AgentControls } from './agent-controls.tsx';
import { Composer } from './composer.tsx';
import { ConversationView } from './conversation-view.tsx';
import { reportDelivery, useSelection } from './pane-actions.ts';
import { ContextBar, ContextNotice, PaneStatus } from './pane-status.tsx';

const TerminalView = lazy(async () => ({ default: (await import('./terminal-view.tsx')).TerminalView }));

const VIEWS = [
  { name: 'conversation', label: 'Conversation', icon: MessagesSquare },
  { name: 'terminal', label: 'Terminal', icon: SquareTerminal },
  { name: 'controls', label: 'Controls', icon: SlidersHorizontal },
] as const;
type ViewName = (typeof VIEWS)[number]['name'];

/** From this width on, the conversation stays beside the other views. */
const wideQuery = matchMedia('(width >= 1200px)');

function subscribeToWidth(listener: () => void): () => void {
  wideQuery.addEventListener('change', listener);
  return () => wideQuery.removeEventListener('change', listener);
}

function PaneWorkspace({ pane }: { pane: PaneSummary }): ReactNode {
  const target = toPaneParams(pane);
  const hasFullAccess = useHasFullAccess();
  const isWide = useSyncExternalStore(subscribeToWidth, () => wideQuery.matches);
  const revision = `${pane.pid} ${pane.alive} ${pane.state} ${pane.stale} ${pane.usage.output_tokens}`;
  const info = useQuery('conversation.info', target, revision).data;
  const operations = (hasFullAccess && info?.operations) || [];
  const model = useSelection(info?.model ?? undefined, async (name) => {
    reportDelivery(await daemon.call('conversation.model', { ...target, model: name }));
    return name;
  });

  // A program that was not started as an agent has no transcript, even if it reports an agent's name.
  const hasConversation = pane.agent !== null && info?.has_transcript !== false;
  const hasControls = operations.some((operation) => operation !== 'steer' && operation !== 'interrupt');
  const state = getPaneState(pane);
  const [selectedView, setSelectedView] = useState<ViewName | undefined>(state === 'auth' ? 'terminal' : undefined);
  const views = VIEWS.filter(({ name }) => name !== 'controls' || hasControls);
  const defaultView = isWide && pane.driver === 'pty' ? 'terminal' : 'conversation';
  const view = hasConversation ? (views.find(({ name }) => name === selectedView)?.name ?? defaultView) : 'terminal';
  const showsConversation = hasConversation && (isWide || view === 'conversation');

  const usage = formatUsage(pane);
  const facts = (
    <div className="pane-facts">
      <StateBadge state={state} />
      <span>{sanitizeLine([pane.agent, pane.host].filter(Boolean).join(' · '))}</span>
      {model.value && <span title="Model">{sanitizeLine(model.value)}</span>}
      {pane.context_percent !== null && <ContextBar percent={pane.context_percent} />}
      {usage && <span title="Tokens and cost">{usage}</span>}
    </div>
  );
  const viewSwitch = hasConversation && (
    <div className="view-switch" role="group" aria-label="View">
      {views.map(({ name, label, icon }) => (
        <Button
          key={name}
          variant="ghost"
          icon={icon}
          aria-pressed={name === view}
          onClick={() => setSelectedView(name)}
        >
          {label}
        </Button>
      ))}
    </div>
  );
  const status = (
    <PaneStatus pane={pane} onOpenTerminal={view === 'terminal' ? undefined : () => setSelectedView('terminal')} />
  );
  return (
    <Screen title={pane.name} subtitle={facts} actions={viewSwitch} layout="fill">
      <div className="pane-columns">
        {showsConversation && (
          <div className="pane-column">
            <ConversationView pane={pane} />
            <div className="pane-footer">
              <ContextNotice pane={pane} canCompact={operations.includes('compact')} />
              {status}
              {hasFullAccess && <Composer pane={pane} operations={operations} />}
            </div>
          </div>
        )}
        {view !== 'conversation' && (
          <div className="pane-column">
            {view === 'controls' && info && <AgentControls pane={pane} info={info} model={model} />}
            {view === 'terminal' && (
              <Suspense fallback={<div className="terminal-view" />}>
                <TerminalView key={`${pane.pid} ${pane.alive}`} {...target} readOnly={!hasFullAccess || !pane.alive} />
              </Suspense>
            )}
            {!showsConversation && (!pane.alive || pane.stale) && <div className="pane-footer">{status}</div>}
          </div>
        )}
      </div>
    </Screen>
  );
}

export function PaneScreen(): ReactNode {
  const { host, id } = useParams<{ host: string; id: string }>();
  const { isLoaded, panes } = useOverview();
  const device = useDevice();
  const pane = panes.find((each) => each.host === host && each.id === id);
  if (pane && device) return <PaneWorkspace pane={pane} />;
  return (
    <Screen title="Pane">
      {!isLoaded || !device ? (
        <Loading />
      ) : (
        <EmptyState icon={SearchX} title="There is no such pane">
          <p>It was removed, or its host is no longer linked.</p>
          <Link href="/panes" className="button">
            List the panes
          </Link>
        </EmptyState>
      )}
    </Screen>
  );
}
