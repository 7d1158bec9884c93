import { FoldVertical, Gauge, Play, SquareTerminal } from 'lucide-react';
import type { ReactNode } from 'react';
import { CONTEXT_ALERT_PERCENT, CONTEXT_WARNING_PERCENT } from '#arbiter/turn';
import { toPaneParams } from '#client/pane-params';
import type { PaneSummary } from '#protocol/methods/inbox';
import { sanitizeLine } from '#protocol/text';
import { Age } from '../../components/age.tsx';
import { Button } from '../../components/button.tsx';
import { Notice, type Tone } from '../../components/feedback.tsx';
import { RequestForm } from '../../components/request-form.tsx';
import { getItemState, getPaneState, STATE_STYLES } from '../../components/state-badge.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useHasFullAccess, useOverview } from '../../connection/session.ts';
import { reportDelivery, usePaneAction } from './pane-actions.ts';

const getContextTone = (percent: number): Tone =>
  percent >= CONTEXT_ALERT_PERCENT ? 'bad' : percent >= CONTEXT_WARNING_PERCENT ? 'warning' : 'good';

export function ContextBar({ percent }: { percent: number }): ReactNode {
  const value = Math.min(100, Math.floor(percent));
  return (
    <span
      className="context-bar"
      data-tone={getContextTone(percent)}
      role="meter"
      aria-label="Context"
      aria-valuenow={value}
    >
      <span>
        <span style={{ width: `${value}%` }} />
      </span>
      {value}% context
    </span>
  );
}

export function CompactButton({ pane }: { pane: PaneSummary }): ReactNode {
  const action = usePaneAction(pane, 'compact');
  const compactConversation = async (): Promise<void> =>
    reportDelivery(await daemon.call('conversation.compact', toPaneParams(pane)));
  return (
    <Button icon={FoldVertical} disabled={action.isDisabled} onClick={() => action.run(compactConversation)}>
      {action.isPending ? 'Compacting…' : 'Compact'}
    </Button>
  );
}

export function ContextNotice({ pane, canCompact }: { pane: PaneSummary; canCompact: boolean }): ReactNode {
  const percent = pane.context_percent ?? 0;
  if (!pane.alive || percent < CONTEXT_WARNING_PERCENT) return null;
  return (
    <Notice tone={getContextTone(percent)} icon={Gauge} action={canCompact && <CompactButton pane={pane} />}>
      <strong>The context is {Math.floor(percent)}% full.</strong> Compact it between turns, before it runs out.
    </Notice>
  );
}

/** Shows why `pane` accepts no input, and offers to resume it. */
function EndedNotice({ pane }: { pane: PaneSummary }): ReactNode {
  const action = usePaneAction(pane, 'resume');
  const canResume = useHasFullAccess() && !pane.stale;
  const hostReason = useOverview().hosts.find(({ name }) => name === pane.host)?.reason;
  const { icon, tone } = STATE_STYLES[getPaneState(pane)];
  const resumeButton = (
    <Button
      variant="primary"
      icon={Play}
      disabled={action.isDisabled}
      onClick={() => action.run(() => daemon.call('resume', toPaneParams(pane)))}
    >
      {action.isPending ? 'Resuming…' : 'Resume'}
    </Button>
  );
  return (
    <Notice tone={tone} icon={icon} action={canResume && resumeButton}>
      <strong>{pane.stale ? `${pane.host} is unreachable.` : `${pane.agent ?? 'The program'} has exited.`}</strong>{' '}
      {sanitizeLine((pane.stale ? hostReason : pane.message) ?? '')}
    </Notice>
  );
}

interface PaneStatusProps {
  pane: PaneSummary;
  /** Unset while the terminal is shown. */
  onOpenTerminal: (() => void) | undefined;
}

/** What the pane waits for or does. It is shown directly above the composer. */
export function PaneStatus({ pane, onOpenTerminal }: PaneStatusProps): ReactNode {
  const item = useOverview().items.find(
    (each) => each.host === pane.host && each.pane === pane.name && each.state === 'blocked',
  );
  if (!pane.alive || pane.stale) return <EndedNotice pane={pane} />;
  const state = item ? getItemState(item, pane) : getPaneState(pane);
  const { label, icon: Icon, tone } = STATE_STYLES[state];
  if (item)
    return (
      <section className="pane-request" data-tone={tone} aria-label="Waiting request">
        <h2>
          <Icon />
          <span role="alert">{label}</span>
          <Age since={item.since} />
        </h2>
        <RequestForm key={item.id} item={item} />
        {state === 'auth' && !onOpenTerminal && <p>Sign in in the terminal. fleet stores no credential.</p>}
        {state === 'auth' && onOpenTerminal && (
          <Button variant="primary" icon={SquareTerminal} onClick={onOpenTerminal}>
            Sign in in the terminal
          </Button>
        )}
      </section>
    );
  if (state === 'idle' || state === 'done' || state === 'unknown') return null;
  return (
    <p className="pane-activity" data-tone={tone} data-state={state}>
      <Icon />
      <strong role="status">{label}</strong>
      <span className="truncate">{sanitizeLine(pane.tool ?? pane.message ?? '')}</span>
    </p>
  );
}
