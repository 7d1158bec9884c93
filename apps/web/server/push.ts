import type { PushRequest } from '#protocol/methods/web';
import { sanitizeLine, truncateToBytes } from '#protocol/text';

/** A push service accepts 4 KiB, and a notification shows less. */
const MAX_BODY_BYTES = 500;
/** A request that has waited longer for an offline phone has probably been handled. */
const TIME_TO_LIVE_S = 3600;
const TIMEOUT_MS = 15_000;
/** RFC 8292 asks for a contact URL, and Apple's service rejects one on localhost. */
const VAPID_SUBJECT = 'https://www.npmjs.com/package/@fleet-agents/fleet';

/** Sends the item, encrypted for each browser. Calls `onExpired` for each subscription that no longer exists. */
export async function sendPush(request: PushRequest, onExpired: (endpoint: string) => void): Promise<void> {
  const { sendNotification } = await import('web-push');
  const { address, host, state, message } = request.item;
  const summaries = { blocked: 'needs you', done: 'is done', error: 'failed', alert: 'has an alert' };
  const payload = JSON.stringify({
    title: `${address ?? host} ${summaries[state]}`,
    body: truncateToBytes(sanitizeLine(message ?? ''), MAX_BODY_BYTES),
    tag: `${host} ${address}`,
  });
  const options = {
    vapidDetails: { subject: VAPID_SUBJECT, ...request.vapidKeys },
    TTL: TIME_TO_LIVE_S,
    urgency: state === 'blocked' ? ('high' as const) : ('normal' as const),
    timeout: TIMEOUT_MS,
  };
  for (const subscription of request.subscriptions) {
    sendNotification(subscription, payload, options).catch(({ statusCode }: { statusCode?: number }) => {
      if (statusCode === 404 || statusCode === 410) onExpired(subscription.endpoint);
    });
  }
}
