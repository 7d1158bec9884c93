import { Laptop, Server } from 'lucide-react';
import type { ReactNode } from 'react';
import type { LinkDocument } from '#protocol/methods/hosts';
import { formatCount, sanitizeLine } from '#protocol/text';
import { Age } from '../../components/age.tsx';
import { ErrorNotice, Loading, MessageText, Notice } from '../../components/feedback.tsx';
import { Screen } from '../../components/screen.tsx';
import { Badge } from '../../components/state-badge.tsx';
import { useQuery } from '../../connection/hooks.ts';
import { useOverview } from '../../connection/session.ts';

const LINK_LABELS = { local: 'This host', up: 'Connected', stale: 'Unreachable' };

function HostCard({
  host: { name, link, version, route, stale_since, reason, hint },
}: {
  host: LinkDocument;
}): ReactNode {
  const { panes, items } = useOverview();
  const agents = useQuery('host.agents', link === 'stale' ? undefined : { host: name }).data?.agents ?? [];
  const facts = [
    `${panes.filter(({ host, alive }) => host === name && alive).length} running`,
    formatCount(items.filter(({ host }) => host === name).length, 'inbox item'),
    version && `fleet ${version}`,
    agents.length > 0 && `agents: ${agents.join(', ')}`,
  ];
  return (
    <article className="card stack" aria-label={name}>
      <div className="row">
        {link === 'local' ? <Laptop /> : <Server />}
        <strong className="truncate grow">{name}</strong>
        <Badge tone={link === 'stale' ? 'warning' : link === 'up' ? 'good' : 'neutral'}>{LINK_LABELS[link]}</Badge>
      </div>
      <p className="muted">{sanitizeLine(facts.filter(Boolean).join(' · '))}</p>
      {route && <code className="code-block">{sanitizeLine(route)}</code>}
      {link === 'stale' && (
        <Notice tone="warning">
          Unreachable for {stale_since && <Age since={stale_since} />}
          <MessageText text={`${reason ? `: ${reason}` : ''}. ${hint ?? ''}`} />
        </Notice>
      )}
    </article>
  );
}

export function HostsScreen(): ReactNode {
  const { data, error, reload } = useQuery('host.ls', {}, JSON.stringify(useOverview().hosts));
  return (
    <Screen title="Hosts" subtitle={data ? formatCount(data.hosts.length, 'host') : '\u00a0'}>
      {error ? <ErrorNotice error={error} onRetry={reload} /> : !data && <Loading />}
      {data && (
        <div className="stack">
          {data.hosts.map((host) => (
            <HostCard key={host.name} host={host} />
          ))}
          <p className="muted">
            <MessageText text="In a terminal, `fleet host add NAME` links to a machine that `ssh NAME` reaches." />
          </p>
        </div>
      )}
    </Screen>
  );
}
