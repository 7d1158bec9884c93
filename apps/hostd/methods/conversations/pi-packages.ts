import { FleetError } from '#protocol/errors';
import { runPiPackageAction } from '../../agents/pi-cli.ts';
import { pi } from '../../agents/pi.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';

export const packageMethod = defineMethod({
  name: 'package',
  // A package runs code in every later Pi pane.
  permission: 'owner',
  locate: routeToHost,
  async handle(call) {
    const { agent } = call.params;
    if (agent !== pi.name)
      throw new FleetError('unsupported', `fleet does not manage packages for ${agent}`, 'Use `--agent pi`.');
    const origin = await call.getOrigin();
    return { host: call.hostName, ...(await runPiPackageAction(call.params, origin)) };
  },
});
