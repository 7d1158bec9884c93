import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { homedir } from 'node:os';
import { join } from 'node:path';
import PQueue from 'p-queue';
import type { Logger } from 'pino';
import { z } from 'zod';
import { type NotificationState, planNotifications } from '#arbiter/notifications';
import { getErrno } from '#protocol/errors';
import type { FleetPaths } from '#protocol/paths';
import type { ItemDocument } from '#protocol/views';
import type { HostRegistry, HostedItem } from '../links/replication/host-registry.ts';
import type { SettingsFile } from '../settings/settings-file.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import type { Quarantine } from '../storage/stored-file.ts';

/** An item's message may arrive from a hook or the screen shortly after its state. */
const DEBOUNCE_MS = 300;
const COMMAND_TIMEOUT_MS = 30_000;
const COMMAND_CONCURRENCY = 4;
/** Further notifications are dropped while this many commands are queued. */
const MAX_WAITING_COMMANDS = 64;

const announcedSchema = z.object({ keys: z.array(z.string()) });

interface NotifierServices {
  paths: FleetPaths;
  registry: HostRegistry;
  settings: SettingsFile;
  corruptFiles: Quarantine;
  log: Logger;
}

/** The key excludes the item's id, which changes with each key that is typed at its prompt. */
function toNotifiableItem(entry: HostedItem): HostedItem & { key: string; topic: string } {
  const { host, pane, item } = entry;
  const topic = `${pane?.id ?? host.name} ${item.state}`;
  return { ...entry, topic, key: `${topic} ${item.since}` };
}

/** Announces new inbox items of all hosts to subscribed terminals and to `notify.command`. */
export class Notifier extends EventEmitter<{ item: [ItemDocument] }> {
  private notificationState: NotificationState;
  private debounceTimer: NodeJS.Timeout | undefined;
  private dueTimer: NodeJS.Timeout | undefined;
  private readonly document: PersistentDocument<z.infer<typeof announcedSchema>>;
  private readonly commands = new PQueue({ concurrency: COMMAND_CONCURRENCY });

  constructor(private readonly services: NotifierServices) {
    super();
    this.setMaxListeners(0);
    // Stored, so that a restart neither repeats a notification nor misses an item that appeared during the downtime.
    this.document = new PersistentDocument({
      path: join(services.paths.state, 'announced.json'),
      schema: announcedSchema,
      corruptFiles: services.corruptFiles,
      serialize: () => ({ keys: this.listAnnouncedKeys() }),
      onSaveFailure: () => services.log.error('announcements not saved'),
    });
    const { keys = [] } = this.document.load() ?? {};
    this.notificationState = { dueAt: new Map(keys.map((key) => [key, null])), appearedAt: new Map() };
    services.registry.events.on('change', () => {
      this.debounceTimer ??= setTimeout(() => this.announceDueItems(), DEBOUNCE_MS);
    });
  }

  /** Marks the current items of a newly linked host as announced. */
  skipExistingItems(hostName: string): void {
    const keys = this.services.registry
      .listItems(hostName)
      .map((entry) => [toNotifiableItem(entry).key, null] as const);
    this.notificationState = { ...this.notificationState, dueAt: new Map([...this.notificationState.dueAt, ...keys]) };
    this.document.scheduleSave(0);
  }

  private listAnnouncedKeys(): string[] {
    return [...this.notificationState.dueAt].flatMap(([key, due]) => (due === null ? key : []));
  }

  private announceDueItems(): void {
    const { registry } = this.services;
    clearTimeout(this.debounceTimer);
    clearTimeout(this.dueTimer);
    this.debounceTimer = undefined;
    const items = registry.listItems().map(toNotifiableItem);
    const { state, announce: dueItems, nextAt } = planNotifications(this.notificationState, items, Date.now());
    this.notificationState = state;
    if (nextAt !== undefined) this.dueTimer = setTimeout(() => this.announceDueItems(), nextAt - Date.now());
    if (dueItems.length > 0) this.document.scheduleSave(0);
    for (const item of registry.toItemDocuments(dueItems)) {
      this.emit('item', item);
      if (this.commands.size < MAX_WAITING_COMMANDS) void this.commands.add(() => this.runCommand(item));
    }
  }

  /** The item is passed only on stdin, so that program output cannot become part of the command line. */
  private async runCommand(item: ItemDocument): Promise<void> {
    const { settings, log } = this.services;
    const { command } = settings.readLastValid().notify;
    if (command === undefined) return;
    const [program = '', ...args] = typeof command === 'string' ? ['/bin/sh', '-c', command] : command;
    try {
      const child = spawn(program, args, {
        cwd: homedir(),
        stdio: ['pipe', 'ignore', 'ignore'],
        timeout: COMMAND_TIMEOUT_MS,
        killSignal: 'SIGKILL',
      });
      child.stdin.on('error', () => {}).end(`${JSON.stringify(item)}\n`);
      const [code, signal] = (await once(child, 'exit')) as [number | null, string | null];
      if (code !== 0) log.warn({ code, signal }, 'notify.command failed');
    } catch (error) {
      log.warn({ code: getErrno(error) }, 'notify.command could not be run');
    }
  }
}
