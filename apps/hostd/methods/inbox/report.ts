import { LOCAL_HOST } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import { parseStatusReport } from '#protocol/status-report';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { defineMethod, type Location, type RoutingContext } from '../../rpc/method.ts';

/** Routes to the calling pane, as identified by the kernel. */
export function routeToCallerPane<Params extends object>(params: Params, context: RoutingContext): Location<Params> {
  const { caller } = context;
  if (caller.role !== 'pane' || !caller.id) {
    throw new FleetError('usage', 'this command is not running in a pane', 'Name one with --pane.');
  }
  return routeToPane({ ...params, host: LOCAL_HOST, pane: caller.name, id: caller.id }, context);
}

export const reportMethod = defineMethod({
  name: 'report',
  permission: 'self',
  locate: (params, context) =>
    params.pane === undefined
      ? routeToCallerPane(params, context)
      : routeToPane({ ...params, pane: params.pane }, context),
  async handle(call) {
    const pane = call.getPane();
    const parsed = parseStatusReport(call.params.body);
    if (!parsed) throw new FleetError('usage', 'that is not a valid status report', 'See `fleet report --help`.');
    pane.requireAlive();
    pane.monitors.inactivity.onActivity();
    pane.driver.onReport(call.callerPid);
    await pane.applyAndSave({ type: 'sequences', events: [{ type: 'report', report: parsed }] });
    return {};
  },
});
