import { summarizeTests } from '#arbiter/test-evidence';
import { FleetError } from '#protocol/errors';
import { requireAttempt } from '../../fans/locate-fan.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToAttempt } from '../../rpc/resolve-attempt.ts';
import { type ComparisonDependencies, toCallerRow } from '../../verification/comparison-row.ts';
import { evaluateAttempts } from '../../verification/comparison.ts';

export const whyMethod = defineMethod({
  name: 'why',
  permission: 'owner',
  locate: routeToAttempt,
  async handle(call, dependencies: ComparisonDependencies) {
    const origin = await call.getOrigin();
    const { fan, attempt } = await requireAttempt(dependencies.fans, call.params.attempt, origin);
    const context = { dependencies, caller: call };
    const [evaluated] = await evaluateAttempts(context, fan, [attempt], origin.env);
    if (!evaluated) throw new FleetError('internal', 'the attempt was not evaluated', 'Run the command again.');
    const { trial } = evaluated.assessment ?? {};
    const showsBaseOutput =
      call.params.base || (trial?.base.unprepared !== undefined && trial.attempt.unprepared === undefined);
    return {
      ...toCallerRow(context, evaluated.row),
      output: (showsBaseOutput ? trial?.base : trial?.attempt)?.output ?? null,
      tests: (trial && summarizeTests(trial, evaluated.row.verdict === 'fixed')) ?? null,
      output_of: showsBaseOutput ? ('base' as const) : ('attempt' as const),
    };
  },
});
