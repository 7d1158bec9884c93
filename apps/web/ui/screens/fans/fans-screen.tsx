import './fans.css';
import { GitFork } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { getShortName } from '#client/fan-text';
import { sanitizeLine } from '#protocol/text';
import { Age } from '../../components/age.tsx';
import { EmptyState, ErrorNotice, Loading } from '../../components/feedback.tsx';
import { Screen } from '../../components/screen.tsx';
import { getPaneState, StateIcon } from '../../components/state-badge.tsx';
import { useQuery } from '../../connection/hooks.ts';
import { useHasFullAccess, useOverview } from '../../connection/session.ts';
import { isOnOriginHost, StartFanButton } from './start-fan.tsx';
import { VerdictBadge } from './verdict-badge.tsx';

/** The open fans that were started on `host`. */
function HostFans({ host, isLocal }: { host: string; isLocal: boolean }): ReactNode {
  const { panes } = useOverview();
  const attemptPanes = panes.filter(({ fan }) => fan !== null);
  const { data, error, reload } = useQuery('fans', { host }, attemptPanes.map(({ id }) => id).join());
  const fans = data?.fans.filter((fan) => fan.state === 'open' && isOnOriginHost(fan));
  if (error) return <ErrorNotice error={error} onRetry={reload} />;
  if (!fans) return isLocal && <Loading />;
  if (fans.length === 0) {
    return (
      isLocal &&
      attemptPanes.length === 0 && (
        <EmptyState icon={GitFork} title="No open fans">
          <p>A fan gives one prompt to several agents, each in its own worktree. You keep the best result.</p>
        </EmptyState>
      )
    );
  }
  return (
    <section className="stack">
      <h2 className="section-heading">
        Started on {host} <span>{fans.length}</span>
      </h2>
      <div className="card list">
        {fans.map(({ name, address, prompt, repository, created, attempts }) => (
          <Link key={name} href={`/fans/${address}`} className="fan-row">
            <span className="row">
              <strong className="truncate grow">{name}</strong>
              <span className="muted truncate">{sanitizeLine(repository.split('/').at(-1)!)}</span>
              <span className="muted">
                <Age since={created} />
              </span>
            </span>
            <span className="muted truncate">{sanitizeLine(prompt)}</span>
            <span className="fan-row-attempts">
              {attempts.map((attempt) => {
                const pane = attemptPanes.find((each) => each.name === attempt.name && each.host === attempt.host);
                return (
                  <span key={attempt.name} className="row">
                    {pane && <StateIcon state={getPaneState(pane)} />}
                    {getShortName(attempt.name)}
                    {pane?.verdict && <VerdictBadge verdict={pane.verdict} />}
                  </span>
                );
              })}
            </span>
          </Link>
        ))}
      </div>
    </section>
  );
}

export function FansScreen(): ReactNode {
  const { hosts } = useOverview();
  const hasFullAccess = useHasFullAccess();
  return (
    <Screen title="Fans" subtitle="One prompt, several agents" actions={hasFullAccess && <StartFanButton />}>
      {hosts.map(
        ({ name, link }) => link !== 'stale' && <HostFans key={name} host={name} isLocal={link === 'local'} />,
      )}
    </Screen>
  );
}
