import { basename } from 'node:path';
import { validateName, findFreeName, toSlug } from '#arbiter/names';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { planChildPermissions } from '../../access/spawn.ts';
import { resolveAgentProgram } from '../../agents/launch.ts';
import type { Pane } from '../../panes/pane.ts';
import type { Program } from '../../storage/pane-spec.ts';
import { applyCwdOption } from '../../panes/working-directory.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import type { Access } from '../../access/access.ts';
import type { Board } from '../../board/board.ts';
import type { FanStore } from '../../fans/fan-store.ts';
import type { Panes } from '../../panes/panes.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';

interface RunDependencies {
  panes: Panes;
  fans: FanStore;
  settings: SettingsFile;
  board: Board;
  access: Access;
}

/** Panes and fans share one namespace, because `send`, `wait` and `kill` accept either. */
export function chooseName(
  { panes, fans }: { panes: Panes; fans: FanStore },
  requestedName: string | undefined,
  stem: string,
): string {
  const isInUse = (name: string): boolean => panes.hasName(name) || fans.hasName(name);
  if (requestedName === undefined) return findFreeName(stem, isInUse);
  validateName(requestedName, 'pane');
  if (!isInUse(requestedName)) return requestedName;
  const hint = panes.hasName(requestedName)
    ? `Choose another, or free it with \`fleet rm ${requestedName}\`.`
    : 'Choose another.';
  throw new FleetError('name_in_use', `the name "${requestedName}" is in use`, hint);
}

export function describeStarted(call: Call<'run'> | Call<'shell'>, { view }: Pane): Result<'run'> {
  return { host: call.hostName, name: view.name, id: view.id, address: call.getAddress(view.name), pid: view.pid };
}

/**
 * Resolves once the pane holds its locks, is queued at a start condition, or has ended. A later lock request is then
 * ordered after it.
 */
export async function waitUntilQueued(pane: Pane, signal: AbortSignal): Promise<void> {
  if (pane.spec.locks?.length) await pane.waitUntil(() => pane.status.prelude?.message !== 'starting', signal);
}

export const runMethod = defineMethod({
  name: 'run',
  permission: 'spawn',
  locate: routeToHost,
  async handle(call, dependencies: RunDependencies) {
    const { panes, settings, board, access } = dependencies;
    const { params } = call;
    const { grants, raw, after, locks, heartbeatMs, unconfined, headless, program: requestedProgram } = params;
    settings.read();
    const origin = applyCwdOption(await call.getOrigin(), params.cwd);
    const program: Program =
      'agent' in requestedProgram
        ? resolveAgentProgram(requestedProgram.agent, { text: requestedProgram.prompt, raw }, settings, origin)
        : { type: 'command', command: requestedProgram.command };
    const stem =
      'agent' in requestedProgram
        ? toSlug(requestedProgram.prompt, requestedProgram.agent)
        : toSlug(basename(requestedProgram.command[0] ?? ''), 'pane');
    await board.validatePaneStart({ name: params.name, after, locks, heartbeatMs, startedFrom: call.fromHostId });
    const name = chooseName(dependencies, params.name, stem);
    const permissions = planChildPermissions(dependencies, call.caller, { grants, unconfined });
    const options = { ...permissions, after, locks, heartbeatMs, headless, startedFrom: call.fromHostId };
    const pane = await panes.start({ name, program, cwd: origin.cwd, ...options }, origin.env, params.size);
    access.recordStart(call.caller, pane.spec);
    await waitUntilQueued(pane, call.signal);
    const failure = program.agent === undefined ? undefined : await pane.driver.detectExecFailure();
    if (failure) throw failure;
    return describeStarted(call, pane);
  },
});
