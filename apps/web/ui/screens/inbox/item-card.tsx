import { AlarmClock, Check, SquareTerminal } from 'lucide-react';
import type { ReactNode } from 'react';
import type { PaneSummary } from '#protocol/methods/inbox';
import { sanitizeLines } from '#protocol/text';
import type { ItemDocument } from '#protocol/views';
import { Age } from '../../components/age.tsx';
import { IconButton } from '../../components/button.tsx';
import { PaneLink } from '../../components/pane-link.tsx';
import { ReplyField, RequestForm } from '../../components/request-form.tsx';
import { getItemState, STATE_STYLES, StateBadge } from '../../components/state-badge.tsx';
import { showToast, useAction } from '../../components/toast.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useConnection, useHasFullAccess } from '../../connection/session.ts';

const SNOOZE_MS = 30 * 60_000;

interface ItemCardProps {
  item: ItemDocument;
  pane: PaneSummary | undefined;
  /** Changes when the card moves on the screen. */
  position: string;
}

export function ItemCard({ item, pane, position }: ItemCardProps): ReactNode {
  const action = useAction();
  const hasFullAccess = useHasFullAccess();
  const isDisabled = useConnection().status !== 'live' || item.stale || action.isPending;
  const state = getItemState(item, pane);
  const isBlocked = item.state === 'blocked';
  const target = { host: item.host, item: item.id };
  const name = item.pane ?? item.host;

  const snoozeItem = async (): Promise<void> => {
    await daemon.call('snooze', { ...target, ms: SNOOZE_MS });
    showToast(`Snoozed for 30 minutes: ${name}`);
  };
  const sendFollowUp = async (text: string): Promise<void> => {
    const { follow_up } = await daemon.call('answer', { ...target, answer: { type: 'text', text } });
    const confirmations = { sent: 'Sent', queued: 'Queued', unconfirmed: 'Typed, but no turn has started' };
    showToast(`${confirmations[follow_up ?? 'sent']}: ${name}`);
  };

  return (
    <article
      className="card item-card"
      data-tone={STATE_STYLES[state].tone}
      data-blocked={isBlocked}
      tabIndex={-1}
      aria-label={name}
    >
      <header>
        <div className="item-card-title">
          <h3>{pane ? <PaneLink pane={pane}>{name}</PaneLink> : name}</h3>
          <div className="item-card-facts">
            <StateBadge state={state} />
            <span>
              {[pane?.agent, item.host, !isBlocked && item.kind?.replaceAll('_', ' ')].map(
                (fact) => fact && `${fact} · `,
              )}
              <Age since={item.since} />
            </span>
          </div>
        </div>
        {hasFullAccess && pane && (
          <IconButton
            icon={AlarmClock}
            label="Snooze for 30 minutes"
            aria-keyshortcuts="s"
            disabled={isDisabled}
            onClick={() => action.run(snoozeItem)}
          />
        )}
        {hasFullAccess && !isBlocked && (
          <IconButton
            icon={Check}
            label="Dismiss"
            aria-keyshortcuts="d"
            disabled={isDisabled}
            onClick={() => action.run(() => daemon.call('ack', target))}
          />
        )}
      </header>
      {isBlocked && <RequestForm item={item} position={position} />}
      {!isBlocked && item.message && <p className="item-card-message">{sanitizeLines(item.message)}</p>}
      {state === 'auth' && pane && hasFullAccess && (
        <PaneLink pane={pane} className="button">
          <SquareTerminal />
          Sign in in the terminal
        </PaneLink>
      )}
      {!isBlocked && hasFullAccess && pane?.alive && pane.agent && (
        <ReplyField
          label="Send a follow-up"
          isDisabled={isDisabled}
          onSubmit={(text) => action.run(() => sendFollowUp(text))}
        />
      )}
    </article>
  );
}
