import { validateGrant, coversGrant, MAX_GRANTS } from '#arbiter/grants';
import { getRemainingGrants } from '#arbiter/spawning';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { Access } from '../../access/access.ts';
import { formatCaller } from '../../access/caller.ts';
import type { Pane } from '../../panes/pane.ts';
import type { Panes } from '../../panes/panes.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';

type GrantCall = Call<'grant'> | Call<'revoke'>;

interface GrantServices {
  panes: Panes;
  access: Access;
}

/** Returns the pane's previous grants. */
async function changeGrants(
  call: GrantCall,
  { panes, access }: GrantServices,
  pane: Pane,
  computeGrants: (heldGrants: string[]) => string[],
): Promise<string[]> {
  const before = await panes.changeGrants(pane, computeGrants);
  const { name, grants } = pane.spec;
  const auditDifference = (kind: 'granted' | 'revoked', candidates: string[], excluded: string[]): void => {
    for (const detail of candidates.filter((each) => !excluded.includes(each)))
      access.audit.record({ kind, by: formatCaller(call.caller), pane: name, detail });
  };
  auditDifference('granted', grants, before);
  auditDifference('revoked', before, grants);
  await access.revocations.withdrawPrompts(pane.spec, before);
  return before;
}

function toGrantResult(call: GrantCall, { spec }: Pane): Result<'grant'> {
  return { host: call.hostName, name: spec.name, address: call.getAddress(spec.name), grants: spec.grants };
}

export const grantMethod = defineMethod({
  name: 'grant',
  permission: 'owner',
  locate: routeToPane,
  async handle(call, services: GrantServices) {
    const pane = call.getPane();
    call.params.grants.forEach(validateGrant);
    await changeGrants(call, services, pane, (heldGrants) => {
      const merged = [...new Set([...heldGrants, ...call.params.grants])];
      if (merged.length <= MAX_GRANTS) return merged;
      throw new FleetError('limit', `a pane holds ${MAX_GRANTS} grants at most`, 'Use a pattern, such as read:fix-*.');
    });
    return toGrantResult(call, pane);
  },
});

export const revokeMethod = defineMethod({
  name: 'revoke',
  permission: 'owner',
  locate: routeToPane,
  async handle(call, services: GrantServices) {
    const pane = call.getPane();
    const { id, name } = pane.spec;
    const { grants: revoked } = call.params;
    revoked.forEach(validateGrant);
    const before = await changeGrants(call, services, pane, (heldGrants) => {
      const remaining = heldGrants.filter((each) => !coversGrant(revoked, each));
      // Fail if a grant is still covered by a wider one, or was never held: success must mean that it was removed.
      const unrevoked = revoked.find(
        (each) => coversGrant(remaining, each) || !heldGrants.some((one) => coversGrant([each], one)),
      );
      if (unrevoked === undefined) return remaining;
      const widerGrant = remaining.find((each) => coversGrant([each], unrevoked));
      const message = widerGrant
        ? `${name} holds ${unrevoked} as part of ${widerGrant}`
        : `${name} does not hold ${unrevoked}`;
      const hint = widerGrant
        ? `Revoke '${widerGrant}', then grant what it should keep.`
        : `It holds ${['scopeSelf', ...heldGrants].join(', ')}.`;
      throw new FleetError('not_found', message, hint);
    });
    const after = pane.spec.grants;
    // Search again after each change, because a descendant may spawn another pane in the meantime.
    const handled = new Set<Pane>();
    const findNextDescendant = (): Pane | undefined =>
      services.panes.all().find((each) => each.spec.spawnedBy?.includes(id) && !handled.has(each));
    const alsoFrom: string[] = [];
    for (let child = findNextDescendant(); child; child = findNextDescendant()) {
      handled.add(child);
      const heldGrants = await changeGrants(call, services, child, (grants) =>
        getRemainingGrants(grants, before, after),
      );
      if (heldGrants.length > child.spec.grants.length) alsoFrom.push(call.getAddress(child.spec.name));
    }
    return { ...toGrantResult(call, pane), also_from: alsoFrom };
  },
});
