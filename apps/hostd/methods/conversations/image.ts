import { constants } from 'node:fs';
import { mkdir, open } from 'node:fs/promises';
import { join } from 'node:path';
import type { FleetPaths } from '#protocol/paths';
import { getImageDirectory } from '../../panes/pane-files.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { createStorageError } from '../../storage/stored-file.ts';

export const imageWriteMethod = defineMethod({
  name: 'image.write',
  permission: 'owner',
  locate: routeToPane,
  async handle(call, { paths }: { paths: FleetPaths }) {
    const { name, offset, part } = call.params;
    const directory = getImageDirectory(paths, call.getPane().spec.id);
    const path = join(directory, name);
    try {
      await mkdir(directory, { recursive: true, mode: 0o700 });
      const file = await open(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW, 0o600);
      await file.write(part, 0, part.length, offset).finally(() => file.close());
    } catch (error) {
      throw createStorageError(path, error);
    }
    return { path };
  },
});
