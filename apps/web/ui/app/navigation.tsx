import { Ellipsis } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link, useLocation } from 'wouter';
import { PaneLink } from '../components/pane-link.tsx';
import { getPaneState, Badge, StateIcon } from '../components/state-badge.tsx';
import { useConnection, useDevice, useOverview } from '../connection/session.ts';
import { ROUTES } from './routes.ts';

const MAX_TABS = 5;
const DESTINATIONS = ROUTES.flatMap(({ path, navigation }) => (navigation ? { path, ...navigation } : []));
const CONNECTION_LABELS = { connecting: 'Connecting', live: 'Connected', stale: 'Reconnecting', unpaired: '' };

function DestinationLink({ path, label, icon: Icon }: (typeof DESTINATIONS)[number]): ReactNode {
  const [location] = useLocation();
  const { items } = useOverview();
  const isCurrent = location === path || location.startsWith(`${path}/`);
  return (
    <Link href={path} className="destination" aria-current={isCurrent ? 'page' : undefined}>
      <Icon />
      <span>{label}</span>
      {path === '/' && items.length > 0 && <span className="destination-count">{items.length}</span>}
    </Link>
  );
}

const renderLinks = (destinations: typeof DESTINATIONS): ReactNode =>
  destinations.map((destination) => <DestinationLink key={destination.path} {...destination} />);

/** The navigation of a wide window. */
export function Sidebar(): ReactNode {
  const { hosts, panes } = useOverview();
  const { status } = useConnection();
  const device = useDevice();
  return (
    <aside className="sidebar" aria-label="Sidebar">
      <div className="brand">
        <img src="/icon.svg" alt="" width={24} height={24} />
        fleet
      </div>
      <nav aria-label="Screens">{renderLinks(DESTINATIONS)}</nav>
      <nav className="sidebar-panes" aria-label="Panes by host">
        {hosts.map(({ name, link }) => (
          <div key={name}>
            <div className="sidebar-host">
              {name}
              {link === 'stale' && <Badge tone="warning">unreachable</Badge>}
            </div>
            {panes.map(
              (pane) =>
                pane.host === name && (
                  <PaneLink key={pane.id} pane={pane} className="destination">
                    <StateIcon state={getPaneState(pane)} />
                    <span className="truncate">{pane.name}</span>
                  </PaneLink>
                ),
            )}
          </div>
        ))}
      </nav>
      <div className="connection-status" data-tone={status === 'live' ? 'good' : 'warning'}>
        {CONNECTION_LABELS[status]}
        {device?.read_only && <Badge>read-only</Badge>}
      </div>
    </aside>
  );
}

/** The navigation of a phone. */
export function TabBar(): ReactNode {
  const tabCount = DESTINATIONS.length > MAX_TABS ? MAX_TABS - 1 : MAX_TABS;
  return (
    <nav className="tab-bar" aria-label="Screens">
      {renderLinks(DESTINATIONS.slice(0, tabCount))}
      {DESTINATIONS.length > tabCount && (
        <>
          <button type="button" className="destination" popoverTarget="more-screens">
            <Ellipsis />
            <span>More</span>
          </button>
          <div id="more-screens" popover="auto" onClick={({ currentTarget }) => currentTarget.hidePopover()}>
            {renderLinks(DESTINATIONS.slice(tabCount))}
          </div>
        </>
      )}
    </nav>
  );
}
