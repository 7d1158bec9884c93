import { join } from 'node:path';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { FleetPaths } from '#protocol/paths';
import { openRepository } from '#worktree/repository';
import { detectCheckout, recordDeclinedInit, shouldOfferInit, writeProject } from '../../fans/init-project.ts';
import { PROJECT_FILE } from '../../fans/project-file.ts';
import { applyCwdOption } from '../../panes/working-directory.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';

export const initMethod = defineMethod({
  name: 'init',
  permission: 'owner',
  locate: routeToHost,
  async handle(call, { paths }: { paths: FleetPaths }) {
    const { action } = call.params;
    const { cwd, env } = applyCwdOption(await call.getOrigin(), call.params.cwd);
    const repository = await openRepository(cwd, env);
    const path = join(repository.root, PROJECT_FILE);
    if (action === 'offer' && !(await shouldOfferInit(paths, repository)))
      throw new FleetError('not_found', `${repository.root} needs no new ${PROJECT_FILE}`, 'Start the fan.');
    if (action === 'decline') await runSerialized(path, () => recordDeclinedInit(paths, repository));
    const detected = await detectCheckout(repository, env);
    const written = action === 'write' || action === 'replace';
    if (written)
      await runSerialized(path, () =>
        writeProject(paths, repository, detected, { replacesFile: action === 'replace' }),
      );
    const { setup = null, check = null, copy } = detected.project;
    return { path, tools: detected.tools, setup, check, copy, written };
  },
});
