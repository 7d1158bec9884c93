import type { DaemonClient } from '#client/daemon-client';
import { subscribe } from '#client/subscription';
import { sanitizeLine, truncateToBytes } from '#protocol/text';
import type { ItemDocument } from '#protocol/views';

const MAX_TEXT_BYTES = 240;
const RETRY_MS = 500;

/**
 * Matches terminals that support OSC 777 but not OSC 9. Sending both would notify twice in terminals that support both.
 */
const requiresOsc777 = ({ TERM = '', VTE_VERSION, KONSOLE_VERSION }: NodeJS.ProcessEnv): boolean =>
  TERM.startsWith('rxvt') || Boolean(VTE_VERSION ?? KONSOLE_VERSION);

/** Appends a BEL, which tmux forwards and terminals use to mark the tab. */
export function formatNotificationSequence(
  { address, host, state, message }: ItemDocument,
  env: NodeJS.ProcessEnv,
): string {
  const text = truncateToBytes(
    sanitizeLine(`${address ?? host} ${state}${message ? `: ${message}` : ''}`),
    MAX_TEXT_BYTES,
  );
  return `\x1b]${requiresOsc777(env) ? `777;notify;fleet;${text.replaceAll(';', ',')}` : `9;fleet: ${text}`}\x1b\\\x07`;
}

/** Raises a terminal notification for each new inbox item. Returns the unsubscribe function. */
export function notifyOfNewItems(
  daemon: DaemonClient,
  write: (sequence: string, item: ItemDocument) => void,
): () => void {
  let unsubscribe: () => void;
  let retryTimer: NodeJS.Timeout | undefined;
  const startSubscription = (): void => {
    unsubscribe = subscribe(
      daemon,
      'notifications',
      {},
      {
        onMessage: (item) => write(formatNotificationSequence(item, process.env), item),
        onEnd(error) {
          // The main command reports any other error.
          if (error?.code === 'disconnected') retryTimer = setTimeout(startSubscription, RETRY_MS).unref();
        },
      },
    );
  };
  startSubscription();
  return () => {
    clearTimeout(retryTimer);
    unsubscribe();
  };
}
