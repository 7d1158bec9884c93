import { FleetError } from '#protocol/errors';
import { type Fan, type FanStore, listLocalAttempts, requireWorktrees } from '../../fans/fan-store.ts';
import { requireFan } from '../../fans/locate-fan.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { VerificationService } from '../../verification/verification-service.ts';

/** Sends one message at a time. Of the messages that arrive during a send, only the last is sent. */
export function createLatestOnlySender<Message>(send: (message: Message) => Promise<void>): (message: Message) => void {
  let next: Message | undefined;
  let isSending = false;
  const drain = async (): Promise<void> => {
    isSending = true;
    for (let message = next; message !== undefined; message = next) {
      next = undefined;
      await send(message);
    }
    isSending = false;
  };
  return (message) => {
    next = message;
    // `send` fails only if the caller has disconnected, which also stops the check.
    if (!isSending) drain().catch(() => {});
  };
}

function requireFanById(fans: FanStore, { fan, fanId }: { fan: string; fanId: string }): Fan {
  const found = fans.findByNameAndId(fan, fanId);
  if (found) return found;
  throw new FleetError(
    'not_found',
    `this host has no record of fan ${fan}`,
    '`fleet compare` shows the last fetched snapshots.',
  );
}

export const checkRunMethod = defineMethod({
  name: 'check.run',
  permission: 'owner',
  async handle(call, { fans, verification }: { fans: FanStore; verification: VerificationService }) {
    const { params, signal } = call;
    requireWorktrees(requireFanById(fans, params));
    const emit = createLatestOnlySender(call.emit);
    const { env } = await call.getOrigin();
    const fan = await requireFan(fans, params.fan, { env });
    await verification.checks.runManualCheck(
      fan,
      params.check,
      {
        attempts: listLocalAttempts(fan).filter(({ name }) => params.attempts.includes(name)),
        fresh: params.fresh,
        onProgress: (targets) => emit(targets.map((target) => ({ ...target, host: call.hostName }))),
      },
      { env, signal },
    );
    return {};
  },
});

export const checkRecordsMethod = defineMethod({
  name: 'check.records',
  permission: 'owner',
  async handle({ params, signal }, { fans, verification }: { fans: FanStore; verification: VerificationService }) {
    const reports = await verification.reportRecords(requireFanById(fans, params), params.wait ? signal : undefined);
    return reports.map((report) =>
      params.known.includes(report.trial?.id ?? '') ? { ...report, trial: undefined } : report,
    );
  },
});
