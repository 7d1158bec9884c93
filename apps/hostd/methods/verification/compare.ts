import { requireFan } from '../../fans/locate-fan.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToFan } from '../../rpc/resolve-attempt.ts';
import type { ComparisonDependencies } from '../../verification/comparison-row.ts';
import { buildComparison } from '../../verification/comparison.ts';
import { resolveAttempts } from './resolve-attempts.ts';

export const compareMethod = defineMethod({
  name: 'compare',
  permission: 'owner',
  locate: routeToFan,
  async handle(call, dependencies: ComparisonDependencies) {
    const { fans } = dependencies;
    const origin = await call.getOrigin();
    const fan = await requireFan(fans, resolveAttempts(fans, call.params.fan).fan.name, origin);
    return buildComparison({ dependencies, caller: call }, fan, origin.env, call.params.wait ? call.signal : undefined);
  },
});
