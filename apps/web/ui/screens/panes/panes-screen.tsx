import './panes.css';
import { SquareTerminal } from 'lucide-react';
import type { ReactNode } from 'react';
import type { PaneSummary } from '#protocol/methods/inbox';
import { sanitizeLine } from '#protocol/text';
import { Age } from '../../components/age.tsx';
import { EmptyState, Loading } from '../../components/feedback.tsx';
import { PaneLink } from '../../components/pane-link.tsx';
import { Screen } from '../../components/screen.tsx';
import { getPaneState, StateBadge } from '../../components/state-badge.tsx';
import { useOverview } from '../../connection/session.ts';

function PaneRow({ pane }: { pane: PaneSummary }): ReactNode {
  return (
    <PaneLink pane={pane} className="pane-row">
      <strong className="truncate">{pane.name}</strong>
      <StateBadge state={getPaneState(pane)} />
      <span className="truncate muted">{sanitizeLine(pane.tool ?? pane.message ?? pane.agent ?? pane.cwd)}</span>
      <span className="muted">
        <Age since={pane.since} />
      </span>
    </PaneLink>
  );
}

export function PanesScreen(): ReactNode {
  const { isLoaded, hosts, panes } = useOverview();
  return (
    <Screen
      title="Panes"
      subtitle={isLoaded ? `${panes.filter(({ alive }) => alive).length} of ${panes.length} running` : '\u00a0'}
    >
      {!isLoaded && <Loading />}
      {hosts.map(({ name }) => {
        const hostPanes = panes.filter(({ host }) => host === name);
        return (
          hostPanes.length > 0 && (
            <section key={name} className="stack">
              <h2 className="section-heading">
                {name} <span>{hostPanes.length}</span>
              </h2>
              <div className="card list">
                {hostPanes.map((pane) => (
                  <PaneRow key={pane.id} pane={pane} />
                ))}
              </div>
            </section>
          )
        );
      })}
      {isLoaded && panes.length === 0 && (
        <EmptyState icon={SquareTerminal} title="No panes yet">
          <p>Each agent and command that fleet runs appears here.</p>
          <code>fleet run --agent claude "update the changelog"</code>
        </EmptyState>
      )}
    </Screen>
  );
}
