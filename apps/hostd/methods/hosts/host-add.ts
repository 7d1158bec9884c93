import { validateName } from '#arbiter/names';
import { LOCAL_HOST } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import { isOlder, VERSION } from '#protocol/version';
import type { Links } from '../../links/links.ts';
import { routeSchema } from '../../links/dial.ts';
import type { Notifier } from '../../notifications/notifier.ts';
import { defineMethod } from '../../rpc/method.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';
import type { Identity } from '../../storage/identity.ts';
import { InteractiveDialSession } from './interactive-dial.ts';

interface HostAddServices {
  settings: SettingsFile;
  identity: Identity;
  links: Links;
  notifier: Notifier;
}

export const hostAddMethod = defineMethod({
  name: 'host.add',
  permission: 'owner',
  async handle(call, { settings, identity, links, notifier }: HostAddServices) {
    const { name, route, upgrade } = call.params;
    validateName(name, 'host');
    settings.read();
    if (name === LOCAL_HOST || name === identity.name) {
      const hint = `Choose another, as in \`fleet host add other ${name}\`.`;
      throw new FleetError('name_in_use', `"${name}" is the name of this host`, hint);
    }
    if (!routeSchema.safeParse(route).success) {
      throw new FleetError(
        'usage',
        'the route to the host is empty',
        'Give an ssh destination, or a command for --via.',
      );
    }
    const session = new InteractiveDialSession(call, links);
    const added = await links.add({ name, route }, async (link) => {
      const needsUpgrade = (): boolean => upgrade && isOlder(link.version ?? VERSION, VERSION);
      await session.logIn(link).catch((error: unknown) => {
        if (!needsUpgrade()) throw error;
      });
      if (needsUpgrade()) await session.upgrade(link);
    });
    notifier.skipExistingItems(name);
    return session.buildReport(added);
  },
});
