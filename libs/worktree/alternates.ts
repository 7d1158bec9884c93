import { constants } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Git } from './git.ts';
import { getObjectFormat } from './repository.ts';

/**
 * Copies a file between git directories, if it exists. Does not follow a symlink, which an agent could point at a file
 * that it may not read.
 */
export async function copyGitFile(sourceDirectory: string, targetDirectory: string, name: string): Promise<void> {
  const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const content = await readFile(join(sourceDirectory, name), { flag }).catch(() => undefined);
  if (content === undefined) return;
  await mkdir(dirname(join(targetDirectory, name)), { recursive: true });
  await writeFile(join(targetDirectory, name), content);
}

/**
 * Initializes `git.cwd` as a repository at `head`, without files, that reads the objects of `objectStore` through git
 * alternates. A stash or commit in it never changes the user's repository.
 */
export async function initWithAlternates(git: Git, objectStore: string, head: string): Promise<void> {
  const gitDir = join(git.cwd, '.git');
  await git
    .withEnv({ GIT_DEFAULT_REF_FORMAT: 'files' })
    .run(['init', '--quiet', `--object-format=${getObjectFormat(head)}`]);
  await writeFile(join(gitDir, 'objects/info/alternates'), `${join(objectStore, 'objects')}\n`);
  await copyGitFile(objectStore, gitDir, 'shallow');
  await git.run(['update-ref', '--no-deref', 'HEAD', head]);
}
