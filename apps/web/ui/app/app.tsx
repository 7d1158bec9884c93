import './shell.css';
import { CircleAlert, Compass, WifiOff } from 'lucide-react';
import { Component, type ReactNode, Suspense, useEffect } from 'react';
import { Link, Route, Switch, useLocation } from 'wouter';
import { Age } from '../components/age.tsx';
import { Button } from '../components/button.tsx';
import { EmptyState, Loading, MessageText } from '../components/feedback.tsx';
import { Screen } from '../components/screen.tsx';
import { ToastRegion } from '../components/toast.tsx';
import { useConnection, useOverview } from '../connection/session.ts';
import { PairingScreen } from '../screens/pairing/pairing-screen.tsx';
import { Sidebar, TabBar } from './navigation.tsx';
import { ROUTES } from './routes.ts';

/** Catches a screen that throws, or whose script is gone after an upgrade. */
class ScreenBoundary extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error): { error: Error } {
    return { error };
  }

  override render(): ReactNode {
    if (!this.state.error) return this.props.children;
    return (
      <Screen title="Error">
        <EmptyState icon={CircleAlert} tone="bad" title="This screen could not be shown">
          <p>{this.state.error.message}</p>
          <Button onClick={() => location.reload()}>Reload</Button>
        </EmptyState>
      </Screen>
    );
  }
}

function StaleBanner(): ReactNode {
  const connection = useConnection();
  if (connection.status !== 'stale') return null;
  return (
    <div className="stale-banner" data-tone="warning">
      <WifiOff />
      <p>
        <strong>
          <span role="status">Stale</span> for <Age since={connection.since} />:
        </strong>{' '}
        <MessageText text={connection.error.message} />. Reconnecting…
      </p>
    </div>
  );
}

/** Shows the number of inbox items in the tab's title and on the installed app's icon. */
function InboxCount(): ReactNode {
  const itemCount = useOverview().items.length;
  useEffect(() => {
    document.title = itemCount > 0 ? `(${itemCount}) fleet` : 'fleet';
    if ('setAppBadge' in navigator) navigator.setAppBadge(itemCount).catch(() => {});
  }, [itemCount]);
  return null;
}

export function App(): ReactNode {
  const connection = useConnection();
  const [path, navigate] = useLocation();
  useEffect(() => {
    // The service worker sends a message when the user taps a notification.
    if ('serviceWorker' in navigator) navigator.serviceWorker.onmessage = () => navigate('/');
  }, [navigate]);
  if (connection.status === 'unpaired') return <PairingScreen error={connection.error} />;
  return (
    <div className="shell" data-connection={connection.status}>
      <InboxCount />
      <Sidebar />
      <main>
        <StaleBanner />
        {/* The key gives each path a new instance of its screen, so no state carries over to another pane. */}
        <ScreenBoundary key={path}>
          <Suspense fallback={<Loading />}>
            <Switch>
              {ROUTES.map(({ path: pattern, Component: ScreenComponent }) => (
                <Route key={pattern} path={pattern}>
                  <ScreenComponent />
                </Route>
              ))}
              <Route>
                <Screen title="Not found">
                  <EmptyState icon={Compass} title="There is no such page">
                    <Link href="/" className="button">
                      Open the inbox
                    </Link>
                  </EmptyState>
                </Screen>
              </Route>
            </Switch>
          </Suspense>
        </ScreenBoundary>
        <ToastRegion />
      </main>
      <TabBar />
    </div>
  );
}
