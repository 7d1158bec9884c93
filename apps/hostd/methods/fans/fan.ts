import { FleetError } from '#protocol/errors';
import type { Board } from '../../board/board.ts';
import { getAttemptHostName } from '../../fans/attempt-host.ts';
import { getAttemptPaneName } from '../../fans/fan-store.ts';
import { startFan, type StartFanDependencies } from '../../fans/start-fan.ts';
import { applyCwdOption } from '../../panes/working-directory.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';

/** Users easily type `--host` for `--hosts`. */
function rethrowWithHostsHint(cause: unknown, { fromHostId, hostName }: Call<'fan'>): never {
  const { code, message } = FleetError.from(cause);
  if (code !== 'not_a_repository' || fromHostId === undefined) throw cause;
  const hint = `--hosts ${hostName} sends your checkout there. --host uses one that is there already, named by --cwd.`;
  throw new FleetError(code, message, hint);
}

export const fanMethod = defineMethod({
  name: 'fan',
  permission: 'owner',
  locate: routeToHost,
  async handle(call, dependencies: StartFanDependencies & { board: Board }) {
    const { params } = call;
    const origin = applyCwdOption(await call.getOrigin(), params.cwd);
    await dependencies.board.validatePaneStart({
      name: params.name,
      after: params.after,
      startedFrom: call.fromHostId,
    });
    const { registry, signal, emit } = call;
    const started = await startFan(dependencies, params, origin, {
      registry,
      signal,
      emit,
      guard: (start, isRetry) =>
        dependencies.board.duplicates.startFanUnlessDuplicate(
          { prompt: params.prompt, force: params.force || isRetry, signal },
          origin,
          start,
        ),
    }).catch((cause: unknown) => rethrowWithHostsHint(cause, call));
    const { name, base, attempts } = started.fan;
    const { nestedRepositories, ...includedChanges } = started.includedChanges;
    return {
      fan: name,
      host: call.hostName,
      address: call.getAddress(name),
      base: {
        ...base,
        ...includedChanges,
        left_out: nestedRepositories,
        inherited: started.fan.inherited?.attempts ?? [],
      },
      attempts: attempts.map((attempt) => ({
        name: getAttemptPaneName(started.fan, attempt),
        host: getAttemptHostName(dependencies, attempt, call.hostName),
        agent: attempt.agent,
        branch: attempt.branch,
        worktree: attempt.worktree,
        error: started.starts.find((start) => start.name === attempt.name)?.error ?? null,
      })),
      sent: started.sent,
      notes: started.notes,
    };
  },
});
