/// <reference lib="webworker" />
// Shows push messages. It caches nothing, because the app has no use without the gateway.

const worker = self as unknown as ServiceWorkerGlobalScope;

worker.addEventListener('install', () => void worker.skipWaiting());

worker.addEventListener('push', (event) => {
  const { title, body, tag } = event.data!.json() as { title: string; body: string; tag: string };
  // Without `renotify`, a notification that replaces one with the same tag is silent.
  const options = { body, tag, renotify: true, icon: '/icon-192.png' };
  event.waitUntil(worker.registration.showNotification(title, options));
});

async function openInbox(): Promise<void> {
  const [page] = await worker.clients.matchAll({ type: 'window', includeUncontrolled: true });
  page?.postMessage('open-inbox');
  await (page?.focus() ?? worker.clients.openWindow('/'));
}

worker.addEventListener('notificationclick', (event) => {
  event.notification.close();
  event.waitUntil(openInbox());
});
