import './inbox.css';
import { CheckCheck, Unplug } from 'lucide-react';
import { type ReactNode, useEffect } from 'react';
import { formatCount } from '#protocol/text';
import type { ItemDocument } from '#protocol/views';
import { Age } from '../../components/age.tsx';
import { EmptyState, Loading, MessageText, Notice } from '../../components/feedback.tsx';
import { Screen } from '../../components/screen.tsx';
import { useOverview } from '../../connection/session.ts';
import { ItemCard } from './item-card.tsx';

const GROUPS: { heading: string; states: ItemDocument['state'][] }[] = [
  { heading: 'Waiting for you', states: ['blocked'] },
  { heading: 'Errors and alerts', states: ['error', 'alert'] },
  { heading: 'Finished', states: ['done'] },
];

/** j and k move the focus between the cards. Any other key presses the button of the focused card that names it. */
function handleShortcut(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches('input, textarea')) return;
  const cards = [...document.querySelectorAll<HTMLElement>('.item-card')];
  const index = cards.findIndex((card) => card.contains(target));
  if (event.key === 'j' || event.key === 'k') return cards[Math.max(0, index + (event.key === 'j' ? 1 : -1))]?.focus();
  if (event.repeat || !/^[a-z]$/.test(event.key)) return;
  const control = cards[index]?.querySelector<HTMLElement>(
    event.key === 'r' ? 'textarea' : `[aria-keyshortcuts="${event.key}"]`,
  );
  if (!control) return;
  event.preventDefault();
  control.focus();
  control.click();
}

export function InboxScreen(): ReactNode {
  const { isLoaded, hosts, panes, items, snoozed } = useOverview();
  useEffect(() => {
    addEventListener('keydown', handleShortcut);
    return () => removeEventListener('keydown', handleShortcut);
  }, []);
  const workingCount = panes.filter(({ state, stale }) => state === 'working' && !stale).length;
  const facts = [`${workingCount} working`, formatCount(hosts.length, 'host'), snoozed > 0 && `${snoozed} snoozed`];
  const staleHosts = hosts.filter(({ link }) => link === 'stale');

  const renderCard = (item: ItemDocument): ReactNode => (
    <ItemCard
      key={`${item.host}:${item.id}`}
      item={item}
      pane={panes.find(({ host, name }) => host === item.host && name === item.pane)}
      position={`${staleHosts.length} ${items.indexOf(item)}`}
    />
  );
  return (
    <Screen title="Inbox" subtitle={isLoaded ? facts.filter(Boolean).join(' · ') : '\u00a0'}>
      {!isLoaded && <Loading />}
      {staleHosts.map(({ name, stale_since, reason }) => (
        <Notice key={name} tone="warning" icon={Unplug}>
          <strong>{name}</strong> has been unreachable for {stale_since && <Age since={stale_since} />}
          {reason && <MessageText text={`: ${reason}`} />}
        </Notice>
      ))}
      {GROUPS.map(({ heading, states }) => {
        const groupItems = items.filter(({ state }) => states.includes(state));
        return (
          groupItems.length > 0 && (
            <section key={heading} className="stack">
              <h2 className="section-heading">
                {heading} <span>{groupItems.length}</span>
              </h2>
              {groupItems.map(renderCard)}
            </section>
          )
        );
      })}
      {isLoaded && items.length === 0 && (
        <EmptyState icon={CheckCheck} tone="good" title="Nothing needs you">
          <p>Approvals, questions and finished work from every host appear here.</p>
          {panes.length === 0 && <code>fleet fan "fix flaky test" --agents claude,codex</code>}
        </EmptyState>
      )}
      {items.length > 0 && (
        <p className="key-hints">
          {Object.entries({ 'j k': 'select', y: 'approve', n: 'deny', r: 'reply', d: 'dismiss', s: 'snooze' }).map(
            ([keys, label]) => (
              <span key={keys}>
                <kbd>{keys}</kbd> {label}
              </span>
            ),
          )}
        </p>
      )}
    </Screen>
  );
}
