import { Bell, MonitorSmartphone } from 'lucide-react';
import type { ReactNode } from 'react';
import { FleetError } from '#protocol/errors';
import { VERSION } from '#protocol/version';
import { Button } from '../../components/button.tsx';
import { Loading } from '../../components/feedback.tsx';
import { Screen } from '../../components/screen.tsx';
import { useAction } from '../../components/toast.tsx';
import { daemon } from '../../connection/daemon.ts';
import { TOKEN_KEY } from '../../connection/gateway.ts';
import { useDevice } from '../../connection/session.ts';
import { disablePush, enablePush, IS_PUSH_SUPPORTED } from './push-subscription.ts';

async function unpairDevice(): Promise<void> {
  await daemon.call('device.unpair', {}).catch((error: unknown) => {
    // On success, the daemon closes the connection with this code.
    if (FleetError.from(error).code !== 'denied') throw error;
  });
  localStorage.removeItem(TOKEN_KEY);
  location.assign('/');
}

export function SettingsScreen(): ReactNode {
  const device = useDevice();
  const action = useAction();
  return (
    <Screen title="Settings" subtitle={`fleet ${VERSION}`}>
      {device ? (
        <div className="card list">
          <div>
            <Bell />
            <div className="grow">
              <strong>Notifications</strong>
              <p className="muted">
                {IS_PUSH_SUPPORTED
                  ? 'For new inbox items, while no fleet page is in view.'
                  : 'This browser has no Web Push. On iOS, add fleet to the home screen first.'}
              </p>
            </div>
            <Button
              variant={device.push ? 'secondary' : 'primary'}
              disabled={!IS_PUSH_SUPPORTED || action.isPending}
              onClick={() => action.run(() => (device.push ? disablePush() : enablePush(device.push_key)))}
            >
              {device.push ? 'Turn off' : 'Turn on'}
            </Button>
          </div>
          <div>
            <MonitorSmartphone />
            <div className="grow">
              <strong>{device.name}</strong>
              <p className="muted">
                {device.read_only ? 'Read-only' : 'Full access'} · device {device.id} · paired{' '}
                {new Date(device.paired_at).toLocaleDateString()}
              </p>
            </div>
            <Button
              variant="danger"
              disabled={action.isPending}
              onClick={() =>
                confirm('Unpair this browser? To use it again, you need a new link from a terminal.') &&
                action.run(unpairDevice)
              }
            >
              Unpair
            </Button>
          </div>
        </div>
      ) : (
        <Loading />
      )}
    </Screen>
  );
}
