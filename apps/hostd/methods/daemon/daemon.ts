import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { FleetPaths } from '#protocol/paths';
import type { Stream } from '#protocol/stream';
import { formatTruncatedList, formatCount } from '#protocol/text';
import { VERSION } from '#protocol/version';
import type { Panes } from '../../panes/panes.ts';
import type { KeeperClient } from '../../panes/pty/keeper-client.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';
import { getLogDirectory } from '../../storage/log.ts';

interface LifecycleServices {
  paths: FleetPaths;
  keeper: KeeperClient;
  shutdown(mode: 'restart' | 'stop'): void;
}

function getDaemonStatus({ keeper, paths }: LifecycleServices): Result<'daemon.status'> {
  const { socket, state } = paths;
  return {
    running: true,
    pid: process.pid,
    keeper_pid: keeper.pid,
    version: VERSION,
    socket,
    log: getLogDirectory(state),
  };
}

function shutdownAfterResponse(
  services: LifecycleServices,
  stream: Stream,
  mode: 'restart' | 'stop',
): Result<'daemon.status'> {
  void stream.ended.then(() => services.shutdown(mode));
  return getDaemonStatus(services);
}

export const daemonStatusMethod = defineMethod({
  name: 'daemon.status',
  permission: 'identified',
  locate: routeToHost,
  handle: (_call, services: LifecycleServices) => getDaemonStatus(services),
});

export const daemonRestartMethod = defineMethod({
  name: 'daemon.restart',
  permission: 'owner',
  locate(params, context) {
    const { host } = routeToHost(params, context);
    // The caller's `program` path is not valid on another host.
    return { host, params: host.isLocal ? params : {} };
  },
  handle({ params: { program }, stream }, services: LifecycleServices) {
    if (program) services.keeper.send({ type: 'successor', command: [...program, 'daemon'] });
    return shutdownAfterResponse(services, stream, 'restart');
  },
});

export const daemonStopMethod = defineMethod({
  name: 'daemon.stop',
  permission: 'owner',
  locate: routeToHost,
  async handle({ params, stream }, services: LifecycleServices & { panes: Panes }) {
    const running = services.panes.all().filter(({ isAlive }) => isAlive);
    if (running.length > 0 && !params.killPanes) {
      const names = running.map(({ spec }) => spec.name);
      const message = `stopping would end ${formatCount(running.length, 'pane')}: ${formatTruncatedList(names)}`;
      throw new FleetError('busy', message, 'Add --kill-panes to end them. `fleet daemon restart` keeps them.');
    }
    await Promise.all(running.map((pane) => services.panes.kill(pane)));
    return shutdownAfterResponse(services, stream, 'stop');
  },
});
