import type { LinkDocument } from '#protocol/methods/hosts';
import type { HostDocument } from '#protocol/views';
import type { Link } from '../../links/link.ts';
import type { Links } from '../../links/links.ts';
import { createDialError } from '../../links/transport/link-failure.ts';
import { defineMethod } from '../../rpc/method.ts';

type LinkDetails = Omit<LinkDocument, keyof HostDocument>;

const NO_DETAILS: LinkDetails = { carrier: null, carrier_reason: null, code: null, hint: null };

export function getLinkDetails({ name, spec, connector: { systemSshReason }, failure }: Link): LinkDetails {
  const error = failure && createDialError(name, failure, undefined);
  return {
    carrier: 'via' in spec.route ? 'via' : systemSshReason === undefined ? 'ssh2' : 'ssh',
    carrier_reason: systemSshReason ?? null,
    code: error?.code ?? null,
    hint: error?.hint ?? null,
  };
}

export const hostLsMethod = defineMethod({
  name: 'host.ls',
  permission: 'identified',
  handle: ({ registry, caller, params }, { links }: { links: Links }) => ({
    hosts: registry.getHostDocuments(params.host, caller).map((document) => ({
      ...document,
      // `route` is set only for a link, and only if the caller may see it.
      ...(document.route === null ? NO_DETAILS : getLinkDetails(links.get(document.name))),
    })),
  }),
});
