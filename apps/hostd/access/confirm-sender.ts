import { FleetError } from '#protocol/errors';
import type { InboundLink } from '../links/inbound-links.ts';
import type { SenderStatus } from '../panes/prompt-queue.ts';

/** An unresponsive link is detected only after several missed heartbeats. */
const CONFIRM_TIMEOUT_MS = 5000;

/** Asks the host of the pane `sender` whether it has lost the permission to send input to the local pane `pane`. */
export async function confirmSender(
  link: InboundLink | undefined,
  sender: string,
  pane: string,
): Promise<SenderStatus> {
  if (!link) return 'unreachable';
  try {
    const signal = AbortSignal.timeout(CONFIRM_TIMEOUT_MS);
    return (await link.call('send.confirm', { sender, pane }, { signal })).withdrawn ? 'withdrawn' : 'allowed';
  } catch (error) {
    // A host of release 0.1.0 lacks the method, and calls `withdraw` instead.
    return FleetError.from(error).code === 'version' ? 'allowed' : 'unreachable';
  }
}
