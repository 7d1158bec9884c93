import type { Logger } from 'pino';
import type { FleetPaths } from '#protocol/paths';
import type { Links } from '../links/links.ts';
import type { HostRegistry } from '../links/replication/host-registry.ts';
import type { Panes } from '../panes/panes.ts';
import type { SettingsFile } from '../settings/settings-file.ts';
import type { HostAlerts } from '../storage/host-alerts.ts';
import type { Identity } from '../storage/identity.ts';
import type { Quarantine } from '../storage/stored-file.ts';
import type { FanListener } from './callbacks.ts';
import type { FanStore } from './fan-store.ts';

interface SharedDependencies {
  paths: FleetPaths;
  log: Logger;
  settings: SettingsFile;
  identity: Identity;
  corruptFiles: Quarantine;
  alerts: HostAlerts;
  panes: Panes;
  links: Links;
  registry: HostRegistry;
  fans: FanStore;
  fanListener: FanListener;
}

/** The services that a module of this layer, or of one above it, uses. */
export type Dependencies<Name extends keyof SharedDependencies> = Pick<SharedDependencies, Name>;
