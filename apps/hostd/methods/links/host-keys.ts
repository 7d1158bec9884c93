import { FleetError } from '#protocol/errors';
import type { FleetHostKeys } from '../../links/fleet-host-keys.ts';
import { findOwnHostKeys } from '../../links/own-host-keys.ts';
import { defineMethod } from '../../rpc/method.ts';

export const hostKeysMethod = defineMethod({
  name: 'host.keys',
  permission: 'owner',
  handle({ fromHostId, params }, { fleetHostKeys }: { fleetHostKeys: FleetHostKeys }) {
    if (fromHostId === undefined)
      throw new FleetError('usage', 'only a linked daemon exchanges host keys', 'Use `fleet host add`.');
    fleetHostKeys.setDialerKeys(fromHostId, params.fingerprints);
    return { fingerprints: findOwnHostKeys() };
  },
});
