import {
  ChartColumn,
  GitFork,
  History,
  Inbox,
  type LucideIcon,
  Server,
  Settings,
  SquareKanban,
  SquareTerminal,
} from 'lucide-react';
import { type ComponentType, lazy } from 'react';
import { InboxScreen } from '../screens/inbox/inbox-screen.tsx';

export interface ScreenRoute {
  /** In wouter's notation. The screen reads its parameters with `useParams`. */
  path: string;
  Component: ComponentType;
  /** Adds the screen to the navigation. On a phone, those after the fourth are under "More". */
  navigation?: { label: string; icon: LucideIcon };
}

/** Only the inbox is in the first bundle. */
export const ROUTES: ScreenRoute[] = [
  { path: '/', Component: InboxScreen, navigation: { label: 'Inbox', icon: Inbox } },
  {
    path: '/panes',
    Component: lazy(async () => ({ default: (await import('../screens/panes/panes-screen.tsx')).PanesScreen })),
    navigation: { label: 'Panes', icon: SquareTerminal },
  },
  {
    path: '/panes/:host/:id',
    Component: lazy(async () => ({ default: (await import('../screens/pane/pane-screen.tsx')).PaneScreen })),
  },
  {
    path: '/fans',
    Component: lazy(async () => ({ default: (await import('../screens/fans/fans-screen.tsx')).FansScreen })),
    navigation: { label: 'Fans', icon: GitFork },
  },
  {
    path: '/fans/:address',
    Component: lazy(async () => ({ default: (await import('../screens/fans/fan-screen.tsx')).FanScreen })),
  },
  {
    path: '/board',
    Component: lazy(async () => ({ default: (await import('../screens/board/board-screen.tsx')).BoardScreen })),
    navigation: { label: 'Board', icon: SquareKanban },
  },
  {
    path: '/activity',
    Component: lazy(async () => ({
      default: (await import('../screens/activity/activity-screen.tsx')).ActivityScreen,
    })),
    navigation: { label: 'Activity', icon: History },
  },
  {
    path: '/usage',
    Component: lazy(async () => ({ default: (await import('../screens/usage/usage-screen.tsx')).UsageScreen })),
    navigation: { label: 'Usage', icon: ChartColumn },
  },
  {
    path: '/hosts',
    Component: lazy(async () => ({ default: (await import('../screens/hosts/hosts-screen.tsx')).HostsScreen })),
    navigation: { label: 'Hosts', icon: Server },
  },
  {
    path: '/settings',
    Component: lazy(async () => ({
      default: (await import('../screens/settings/settings-screen.tsx')).SettingsScreen,
    })),
    navigation: { label: 'Settings', icon: Settings },
  },
];
