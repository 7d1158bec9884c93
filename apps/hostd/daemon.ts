import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { FleetError } from '#protocol/errors';
import { formatStartFailure } from '#protocol/keeper-start';
import { resolvePaths } from '#protocol/paths';
import { VERSION } from '#protocol/version';
import { describeChanges } from './fans/attempt-snapshot.ts';
import { createDaemonServices } from './daemon-services.ts';
import type { FanStore } from './fans/fan-store.ts';
import { listenForHandover } from './links/transport/install/daemon-handover.ts';
import { installPaneCommand } from './panes/environment.ts';
import { KeeperClient } from './panes/pty/keeper-client.ts';
import type { Pane } from './panes/pane.ts';
import { Listener } from './rpc/listener.ts';
import { watchDirectory } from './storage/directory-watcher.ts';
import { openLog } from './storage/log.ts';
import { FileLock } from './system/file-lock.ts';
import { releaseMemoryWhenIdle } from './system/release-memory.ts';
import { TrustedPrograms } from './system/trusted-programs.ts';

/** How long the daemon's start waits for git to summarize the changes of a disconnected attempt. */
const DESCRIBE_CHANGES_TIMEOUT_MS = 3000;

/** An error message may contain a prompt, so only the stack frames are logged. */
function getStackFrames(error: unknown): string[] {
  return (error instanceof Error ? (error.stack ?? '') : '').split('\n').filter((line) => /^\s+at /.test(line));
}

async function markDisconnected(fans: FanStore, pane: Pane): Promise<void> {
  const { spec } = pane;
  const describeAttemptChanges = async (): Promise<string> => {
    const { fan, attempt } = fans.attempt(spec.name);
    return describeChanges(fan, attempt, process.env as Record<string, string>);
  };
  const changes =
    spec.fan && (await Promise.race([describeAttemptChanges().catch(() => {}), delay(DESCRIBE_CHANGES_TIMEOUT_MS)]));
  const message = `disconnected by a reboot or the keeper's death${changes ? `; ${changes}` : ''}`;
  pane.apply({ type: 'ended', exitStatus: { how: 'disconnected', message } });
  await pane.saver.flush();
}

async function runDaemon(): Promise<void> {
  process.title = 'fleet-hostd daemon';
  releaseMemoryWhenIdle();
  const paths = resolvePaths(process.env);
  const lock = new FileLock(join(paths.state, 'daemon.lock'));
  // The daemon of a keeper that has just exited may still be saving its state.
  lock.acquire({ wait: true });
  const log = await openLog(paths.state);
  const keeper = new KeeperClient((error) => log.error({ frames: getStackFrames(error) }, 'an event was not handled'));
  const { alerts, panes, fans, links, access, web, services, dispatch } = createDaemonServices({
    paths,
    log,
    keeper,
    shutdown: (mode) => void shutdown(mode),
  });
  const listener = new Listener({ paths, log, keeper, panes, access, web, dispatch }, (error) =>
    log.error({ frames: getStackFrames(error) }, 'a call failed'),
  );

  let isShuttingDown = false;
  let isRecovering = false;
  async function shutdown(mode: 'restart' | 'stop'): Promise<void> {
    if (isShuttingDown) return;
    isShuttingDown = true;
    log.info({ how: mode }, 'daemon shutting down');
    await listener.close(
      mode === 'stop'
        ? new FleetError('stopped', 'the daemon was stopped', 'Any command on that host starts it again.')
        : new FleetError('disconnected', 'the daemon is restarting', 'Run the command again.'),
    );
    await Promise.allSettled(services.map(async (service) => service.close()));
    await Promise.all([alerts, ...panes.all(), ...links.all()].map(({ saver }) => saver.flush()));
    await Promise.all(links.all().map((link) => link.close()));
    if (mode === 'stop') keeper.send({ type: 'stop' });
    await keeper.flush();
    process.exit(0);
  }

  /**
   * Handles deletion of the socket or the state directory. The next daemon creates them again and recovers the running
   * panes.
   */
  async function recoverStateDirectory(): Promise<void> {
    // Each watcher reports the loss. A second recovery would write the same files, and exit before the first is done.
    if (isShuttingDown || isRecovering) return;
    isRecovering = true;
    const runningPanes = panes.all().filter(({ isAlive }) => isAlive);
    if (runningPanes.length === 0 && !existsSync(paths.state)) return shutdown('stop');
    keeper.send({ type: 'relock' });
    const wasExposed = !lock.isHeld && runningPanes.some(({ spec }) => spec.confined);
    const isLocked = lock.acquire({ wait: false });
    new TrustedPrograms(paths.state).restoreTimestamp();
    if (isLocked && wasExposed) {
      const message =
        'the state directory was deleted, so confined panes could write to it, and have no ssh agent; `fleet kill` and `fleet resume` them';
      alerts.raise({ key: `state deleted ${process.pid}`, kind: 'confinement', message });
    }
    if (isLocked) await Promise.allSettled(runningPanes.map((pane) => panes.rewriteFiles(pane)));
    await shutdown('restart');
  }

  void keeper.disconnected.then(() => shutdown('restart'));
  process.on('SIGTERM', () => void shutdown('restart'));
  process.on('SIGHUP', () => {});
  listenForHandover(paths.state, (command) => {
    keeper.send({ type: 'successor', command });
    void shutdown('restart');
  });

  const lostPanes = await panes.recover();
  process.on('uncaughtException', (error) => log.error({ frames: getStackFrames(error) }, 'unexpected error'));
  await Promise.all([
    ...lostPanes.map((pane) => markDisconnected(fans, pane)),
    installPaneCommand(paths).catch(() => log.error('the panes’ fleet command was not saved')),
  ]);
  await Promise.all(services.map(async (service) => service.start()));
  if (isShuttingDown) return;
  await listener.listen();
  const isIntact = (): boolean => listener.isReachable && lock.isHeld && existsSync(join(paths.state, 'keeper.lock'));
  for (const directory of [paths.state, dirname(paths.socket)])
    watchDirectory(directory, isIntact, () => void recoverStateDirectory());
  for (const link of links.all()) link.maintainConnection();
  log.info({ version: VERSION, panes: panes.all().length, disconnected: lostPanes.length }, 'daemon ready');
}

runDaemon().catch((error: unknown) => {
  process.stderr.write([formatStartFailure(FleetError.from(error).message), ...getStackFrames(error), ''].join('\n'));
  process.exit(1);
});
