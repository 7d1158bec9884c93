import type { Caller } from '#arbiter/authorize';
import type { StartupPhase } from '#arbiter/pane-status';
import { FleetError } from '#protocol/errors';
import { recordSetup } from '../../fans/attempt-snapshot.ts';
import type { StartCondition, WaitContext } from '../../panes/start-condition.ts';
import type { Pane } from '../../panes/pane.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { FanStore } from '../../fans/fan-store.ts';
import type { Panes } from '../../panes/panes.ts';
import type { VerificationService } from '../../verification/verification-service.ts';

interface GateDependencies {
  panes: Panes;
  fans: FanStore;
  verification: VerificationService;
}

function requireCallingPane(caller: Caller, panes: Panes): Pane {
  const pane = caller.role === 'pane' ? panes.get(caller.id ?? '') : undefined;
  if (pane) return pane;
  throw new FleetError('usage', 'this command is only for a pane that is starting', 'fleet runs it automatically.');
}

async function recordPaneSetup(
  { fans, verification }: GateDependencies,
  pane: Pane,
  phase: 'start' | 'end',
): Promise<void> {
  if (pane.spec.fan === undefined) return;
  const { fan, attempt } = fans.attempt(pane.spec.name);
  await recordSetup(fan, attempt, phase, verification.getGitEnvironment(fan));
}

export const gateWaitMethod = defineMethod({
  name: 'gate.wait',
  permission: 'identified',
  async handle(call, dependencies: GateDependencies & { startConditions: StartCondition[] }) {
    const pane = requireCallingPane(call.caller, dependencies.panes);
    if (!pane.status.prelude) return { setup: null };
    const setStartupPhase = (phase: StartupPhase): void => pane.apply({ type: 'startup_phase', phase });
    const onWait: WaitContext['onWait'] = (message, queueState) => {
      if (message === pane.status.prelude?.message) return;
      setStartupPhase({ stage: 'waiting', message, ...queueState });
      void call.emit(message);
    };
    try {
      for (const condition of dependencies.startConditions.filter((each) => each.appliesTo(pane.spec))) {
        await condition.waitUntilMet(pane, { signal: call.signal, onWait });
      }
    } catch (error) {
      if (!call.signal.aborted) setStartupPhase({ stage: 'waiting', message: FleetError.from(error).message });
      throw error;
    }
    const setup = pane.status.wasReached ? undefined : pane.spec.setup;
    if (setup) setStartupPhase({ stage: 'setup', message: `setting up: ${setup.command ?? 'the post-checkout hook'}` });
    else await pane.applyAndSave({ type: 'startup_phase' });
    if (setup) await recordPaneSetup(dependencies, pane, 'start');
    return { setup: setup ?? null };
  },
});

export const gateLeaveMethod = defineMethod({
  name: 'gate.leave',
  permission: 'identified',
  async handle(call, dependencies: GateDependencies) {
    const pane = requireCallingPane(call.caller, dependencies.panes);
    const { failure, hookFailure } = call.params;
    if (pane.status.prelude?.stage !== 'setup') return {};
    await recordPaneSetup(dependencies, pane, 'end');
    if (hookFailure) pane.apply({ type: 'alert', kind: 'notification', message: hookFailure });
    await pane.applyAndSave({
      type: 'startup_phase',
      phase: failure ? { stage: 'setup', message: failure } : undefined,
    });
    return {};
  },
});
