import type { Links } from '../../links/links.ts';
import {
  checkConfinement,
  checkConfinementLimits,
  checkLink,
  checkSettings,
  type ConfinementServices,
} from './daemon-checks.ts';
import { checkAgents, checkFleetOnPath, checkGit, checkNode } from './program-checks.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';

export const doctorMethod = defineMethod({
  name: 'doctor',
  // It runs programs from the caller's PATH.
  permission: 'owner',
  locate: routeToHost,
  async handle(call, services: ConfinementServices & { links: Links }) {
    const origin = await call.getOrigin();
    // A request crosses one link at most.
    const links = call.fromHostId === undefined ? services.links.all() : [];
    const [git, confinement, limits, agents, linkChecks] = await Promise.all([
      checkGit(origin),
      checkConfinement(services),
      checkConfinementLimits(services, origin),
      checkAgents(services.settings.readLastValid(), origin),
      Promise.all(links.map(checkLink)),
    ]);
    const checks = [
      checkNode(),
      git,
      checkFleetOnPath(origin),
      checkSettings(services),
      confinement,
      ...limits,
      ...agents,
      ...linkChecks,
    ];
    return { host: call.hostName, checks };
  },
});
