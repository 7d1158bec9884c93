import './activity.css';
import { History, Unplug } from 'lucide-react';
import { type ReactNode, useEffect, useState } from 'react';
import type { Result } from '#protocol/methods';
import { formatCount, sanitizeLine } from '#protocol/text';
import { EmptyState, ErrorNotice, Loading, MessageText, Notice, type Tone } from '../../components/feedback.tsx';
import { PaneLink } from '../../components/pane-link.tsx';
import { Screen } from '../../components/screen.tsx';
import { Badge } from '../../components/state-badge.tsx';
import { useQuery } from '../../connection/hooks.ts';
import { useOverview } from '../../connection/session.ts';

const LAST_VISIT_KEY = 'fleet.last-visit';
const MIN_PERIOD_MS = 24 * 3_600_000;
const MAX_SECTION_EVENTS = 300;
const TYPE_TONES: Record<string, Tone> = {
  asked: 'warning',
  failed: 'bad',
  task_failed: 'bad',
  finished: 'good',
  task_done: 'good',
  verdict: 'busy',
  kept: 'accent',
  pushed: 'accent',
};
const timeFormat = new Intl.DateTimeFormat('en', {
  month: 'short',
  day: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  hourCycle: 'h23',
});

type LogEvent = Result<'log'>['events'][number];

/** `hosts` has the time of each host's newest event that was shown, because the hosts' clocks may differ. */
interface LastVisit {
  time: number;
  hosts: Record<string, string | undefined>;
}

function readLastVisit(): LastVisit {
  const stored = localStorage.getItem(LAST_VISIT_KEY);
  return stored ? (JSON.parse(stored) as LastVisit) : { time: Date.now(), hosts: {} };
}

function EventSection({ heading, events }: { heading: string; events: LogEvent[] }): ReactNode {
  const panesByAddress = new Map(useOverview().panes.map((pane) => [pane.address, pane]));
  if (events.length === 0) return null;
  return (
    <section className="stack" aria-label={heading}>
      <h2 className="section-heading">
        {heading} <span>{events.length}</span>
      </h2>
      <div className="card list">
        {events.slice(0, MAX_SECTION_EVENTS).map(({ time, address, type, message }, index) => {
          const pane = panesByAddress.get(address);
          return (
            <div key={index} className="activity-event">
              <Badge tone={TYPE_TONES[type]}>{type.replace('_', ' ')}</Badge>
              <strong className="truncate">
                {pane ? <PaneLink pane={pane}>{address}</PaneLink> : sanitizeLine(address)}
              </strong>
              <time dateTime={time}>{timeFormat.format(Date.parse(time))}</time>
              {message && <p>{sanitizeLine(message)}</p>}
            </div>
          );
        })}
      </div>
      {events.length > MAX_SECTION_EVENTS && (
        <p className="muted">
          <MessageText text="`fleet log` lists the older events." />
        </p>
      )}
    </section>
  );
}

export function ActivityScreen(): ReactNode {
  const [lastVisit] = useState(readLastVisit);
  const { hosts, panes } = useOverview();
  const revision = JSON.stringify([hosts, panes.map(({ id, state, verdict }) => [id, state, verdict])]);
  const { data, error, reload } = useQuery('log', { since: lastVisit.time - MIN_PERIOD_MS }, revision);
  useEffect(() => {
    if (!data || document.hidden) return;
    const newestTimes = Object.fromEntries(data.events.map(({ host, time }) => [host, time]));
    // The events of an unreachable host have to be in the period of the next visit.
    const time = data.unavailable.length > 0 ? lastVisit.time : Date.now();
    localStorage.setItem(LAST_VISIT_KEY, JSON.stringify({ time, hosts: { ...lastVisit.hosts, ...newestTimes } }));
  }, [data, lastVisit]);
  const events = data?.events.toReversed() ?? [];
  const isNew = ({ host, time }: LogEvent): boolean => time > (lastVisit.hosts[host] ?? '');
  const newEvents = events.filter(isNew);
  return (
    <Screen
      title="Activity"
      subtitle={data ? `${formatCount(newEvents.length, 'new event')} since your last visit` : '\u00a0'}
    >
      {error ? <ErrorNotice error={error} onRetry={reload} /> : !data && <Loading />}
      {data?.unavailable.map(({ host, reason }) => (
        <Notice key={host} tone="warning" icon={Unplug}>
          <MessageText text={`${host} is not included: ${reason}`} />
        </Notice>
      ))}
      <EventSection heading="New" events={newEvents} />
      <EventSection heading="Earlier" events={events.filter((event) => !isNew(event))} />
      {data && events.length === 0 && (
        <EmptyState icon={History} title="Nothing has happened">
          <p>Starts, questions, results, verdicts and keeps from every host appear here.</p>
        </EmptyState>
      )}
    </Screen>
  );
}
