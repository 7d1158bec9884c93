import type { ItemDocument } from '#protocol/views';
import type { Notifier } from '../../notifications/notifier.ts';
import { defineMethod } from '../../rpc/method.ts';

/** Streams each new inbox item to a terminal that shows notifications. */
export const notificationsMethod = defineMethod({
  name: 'notifications',
  permission: 'owner',
  async handle({ stream, emit }, { notifier }: { notifier: Notifier }) {
    const emitItem = (item: ItemDocument): void => {
      if (!stream.isBackedUp) void emit(item);
    };
    notifier.on('item', emitItem);
    await stream.ended;
    notifier.off('item', emitItem);
    return {};
  },
});
