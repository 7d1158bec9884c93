import './board.css';
import { ArrowLeft, ArrowRight, Lock, SquareKanban } from 'lucide-react';
import type { ReactNode } from 'react';
import { type BoardExcerpt, type BoardList, type LockEntry, omitAlertedEntries } from '#protocol/board-document';
import { sanitizeLine } from '#protocol/text';
import { Age } from '../../components/age.tsx';
import { EmptyState, ErrorNotice, Loading, MessageText, type Tone } from '../../components/feedback.tsx';
import { PaneLink } from '../../components/pane-link.tsx';
import { Screen } from '../../components/screen.tsx';
import { Badge } from '../../components/state-badge.tsx';
import { useSubscription } from '../../connection/hooks.ts';
import { useOverview } from '../../connection/session.ts';

const MAX_COLUMN_ENTRIES = 100;
const COLUMNS: { list: BoardList; heading: string; tone: Tone }[] = [
  { list: 'alerts', heading: 'Alerts', tone: 'bad' },
  { list: 'blocked', heading: 'Blocked', tone: 'warning' },
  { list: 'next_steps', heading: 'Next steps', tone: 'accent' },
  { list: 'active_tasks', heading: 'Active', tone: 'busy' },
  { list: 'completed', heading: 'Completed', tone: 'good' },
];

type Entry = BoardExcerpt[BoardList][number];

const getCardId = (address: string): string => `entry-${address}`;

/** Each address moves the focus to its card. */
function Dependencies({ label, icon, addresses }: { label: string; icon: ReactNode; addresses: string[] }): ReactNode {
  return (
    addresses.length > 0 && (
      <div className="board-dependencies" role="group" aria-label={label}>
        {icon}
        {label}
        {addresses.map((address) => (
          <button key={address} type="button" onClick={() => document.getElementById(getCardId(address))?.focus()}>
            {address}
          </button>
        ))}
      </div>
    )
  );
}

function EntryCard({ entry, dependents }: { entry: Entry; dependents: string[] }): ReactNode {
  const { address, host, task, stale } = entry;
  const paneName = 'pane' in entry ? entry.pane : entry.type === 'pane' && entry.id;
  const pane = useOverview().panes.find(({ name, host: paneHost }) => name === paneName && paneHost === host);
  const note =
    'message' in entry ? entry.message : 'reason' in entry ? entry.reason : 'result_path' in entry && entry.result_path;
  const dependencies = 'depends_on' in entry ? entry.depends_on : [];
  const facts = [host, 'agent' in entry && entry.agent, 'priority' in entry && `priority ${entry.priority}`];
  return (
    <article className="card board-card" id={getCardId(address)} aria-label={address} tabIndex={-1}>
      <h3>{pane ? <PaneLink pane={pane}>{address}</PaneLink> : address}</h3>
      {task && <p className="board-task">{sanitizeLine(task)}</p>}
      {note && note !== `waiting for ${dependencies.join(', ')}` && (
        <p className="muted">
          <MessageText text={note} />
        </p>
      )}
      <Dependencies label="Waits for" icon={<ArrowLeft />} addresses={dependencies} />
      <Dependencies label="Blocks" icon={<ArrowRight />} addresses={dependents} />
      <div className="row muted">
        <span className="grow">{sanitizeLine(facts.filter(Boolean).join(' · '))}</span>
        {stale && <Badge tone="warning">stale</Badge>}
        {'outcome' in entry && entry.outcome !== 'done' && <Badge tone="bad">{entry.outcome}</Badge>}
        {'finished_at' in entry && <Age since={entry.finished_at} />}
      </div>
    </article>
  );
}

function LockRow({ lock: { resource, host, holder, since, stale, waiting } }: { lock: LockEntry }): ReactNode {
  return (
    <div>
      <Lock />
      <div className="grow">
        <strong>{sanitizeLine(resource)}</strong>
        <p className="muted">
          On {host}, held by {sanitizeLine(holder)} for <Age since={since} />
          {waiting.length > 0 && sanitizeLine(`. Waiting: ${waiting.join(', ')}`)}
        </p>
      </div>
      {stale && <Badge tone="warning">stale</Badge>}
    </div>
  );
}

function Board({ board }: { board: BoardExcerpt }): ReactNode {
  if (board.locks.length === 0 && COLUMNS.every(({ list }) => board[list].length === 0)) {
    return (
      <EmptyState icon={SquareKanban} title="The board is empty">
        <p>Tasks, running panes and locks from every host appear here.</p>
        <code>fleet task add "update the changelog"</code>
      </EmptyState>
    );
  }
  const listDependents = ({ address }: Entry): string[] =>
    board.blocked.flatMap((entry) => (entry.depends_on.includes(address) ? entry.address : []));
  return (
    <>
      <div className="board-columns">
        {COLUMNS.filter(({ list }) => list !== 'alerts' || board.alerts.length > 0).map(({ list, heading, tone }) => (
          <section key={list} className="stack" aria-label={heading}>
            <h2 className="section-heading" data-tone={tone}>
              {heading} <span>{board.totals[list]}</span>
            </h2>
            {board[list].map((entry) => (
              <EntryCard key={`${entry.type} ${entry.address}`} entry={entry} dependents={listDependents(entry)} />
            ))}
            {board.totals[list] > board[list].length && (
              <p className="muted">and {board.totals[list] - board[list].length} more</p>
            )}
          </section>
        ))}
      </div>
      {board.locks.length > 0 && (
        <section className="stack board-locks">
          <h2 className="section-heading">Locks</h2>
          <div className="card list">
            {board.locks.map((lock, index) => (
              <LockRow key={index} lock={lock} />
            ))}
          </div>
        </section>
      )}
    </>
  );
}

export function BoardScreen(): ReactNode {
  const { data, error, reload } = useSubscription('status', { watch: true, limit: MAX_COLUMN_ENTRIES });
  return (
    <Screen title="Board" subtitle="The work on every host, and what it waits for" layout="wide">
      {error ? <ErrorNotice error={error} onRetry={reload} /> : !data && <Loading />}
      {data && <Board board={omitAlertedEntries(data)} />}
    </Screen>
  );
}
