import type { IdempotencyStore } from '../../links/idempotency-store.ts';
import { computeIdempotencyId, toRelayedPane, type RelayServices } from '../../rpc/idempotency.ts';
import { defineMethod } from '../../rpc/method.ts';

export const requestAnswerMethod = defineMethod({
  name: 'request.answer',
  // A caller can look up only its own requests.
  permission: 'identified',
  async handle({ caller, params }, { idempotency }: { idempotency: IdempotencyStore }) {
    const record = await idempotency.find(computeIdempotencyId({ caller, ...params }));
    return { answer: record && !('passedTo' in record) ? record : null };
  },
});

export const requestForgetMethod = defineMethod({
  name: 'request.forget',
  // This request arrives after its command has exited, possibly with its pane, and must not count as a denial.
  permission: 'none',
  async handle({ caller, params }, { idempotency, links, identity }: RelayServices) {
    const record = idempotency.remove(computeIdempotencyId({ caller, ...params }));
    const link = record && 'passedTo' in record ? links.get(record.passedTo) : undefined;
    // A stale link is not dialed for this: the remote record expires later.
    if (link && !link.isStale) await link.call('request.forget', params, { pane: toRelayedPane({ identity }, caller) });
    return {};
  },
});
