import { FleetError } from '#protocol/errors';
import type { Params } from '#protocol/methods';
import { daemon } from '../../connection/daemon.ts';
import { refreshDevice } from '../../connection/session.ts';

/** On iOS, only an app on the home screen has the API. */
export const IS_PUSH_SUPPORTED = 'PushManager' in window;

async function removeSubscription(): Promise<void> {
  const registration = await navigator.serviceWorker.getRegistration();
  await (await registration?.pushManager.getSubscription())?.unsubscribe();
}

export async function enablePush(applicationServerKey: string): Promise<void> {
  if ((await Notification.requestPermission()) !== 'granted')
    throw new FleetError('denied', 'the browser blocks notifications', 'Allow them in the settings of this site.');
  // An existing subscription may be for another key, and `subscribe` would then fail.
  await removeSubscription();
  await navigator.serviceWorker.register('/service-worker.js');
  const { pushManager } = await navigator.serviceWorker.ready;
  const subscription = await pushManager
    .subscribe({ userVisibleOnly: true, applicationServerKey })
    .catch((error: Error) => {
      throw new FleetError('unreachable', error.message, 'Check that the browser can reach its push service.');
    });
  await daemon.call('device.push', { subscription: subscription.toJSON() } as Params<'device.push'>);
  await refreshDevice();
}

export async function disablePush(): Promise<void> {
  await daemon.call('device.push', { subscription: null });
  await Promise.all([removeSubscription(), refreshDevice()]);
}
