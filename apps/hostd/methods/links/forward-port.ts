import { FleetError } from '#protocol/errors';
import { getLoopbackId } from '#protocol/tunnel';
import type { FanStore } from '../../fans/fan-store.ts';
import { findRunProcesses } from '../../panes/terminate-processes.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { platform } from '../../system/platform.ts';

function findServerPort(call: Call<'forward.port'>, fans: FanStore): number {
  const { run, spec } = call.getPane();
  const pids = run ? [...findRunProcesses({ tag: run.id, leader: run.pid }, new Set())] : [];
  const listening = [...new Set(pids.length > 0 ? platform.listListeningPorts(pids) : [])].sort((a, b) => a - b);
  const assignedPort = spec.fan === undefined ? undefined : fans.attempt(spec.name).attempt.ports?.first;
  // A server that has not started yet is expected on the attempt's PORT.
  if (assignedPort && (listening.length === 0 || listening.includes(assignedPort))) return assignedPort;
  const [port] = listening;
  if (port && listening.length === 1) return port;
  const hint = `Name the port, as in \`fleet forward ${call.getAddress(spec.name)} ${port ?? 3000}\`.`;
  if (port) throw new FleetError('ambiguous', `${spec.name} listens on ports ${listening.join(', ')}`, hint);
  throw new FleetError('not_found', `nothing in ${spec.name} listens on a port yet`, hint);
}

export const forwardPortMethod = defineMethod({
  name: 'forward.port',
  permission: 'owner',
  locate: routeToPane,
  handle(call, { fans }: { fans: FanStore }) {
    call.getPane().requireAlive();
    return {
      port: call.params.port ?? findServerPort(call, fans),
      isHere: call.fromHostId === undefined,
      loopbackId: getLoopbackId(),
    };
  },
});
