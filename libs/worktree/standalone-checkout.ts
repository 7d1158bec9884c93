import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { initWithAlternates } from './alternates.ts';
import { Git } from './git.ts';
import { selectIgnored } from './ignored.ts';
import type { Repository } from './repository.ts';

/** Writes the files of `commit` into a new directory that is a separate repository. */
export async function createStandaloneCheckout(
  repo: Repository,
  { commit, directory, env }: { commit: string; directory: string; env: Environment },
): Promise<void> {
  const gitDir = join(directory, '.git');
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await initWithAlternates(Git.inDirectory(directory, env), repo.gitDir, commit);

  const store = Git.inStore(repo, env);
  // Copy the tags, because builds may derive their version from `git describe`.
  const tags = await store.run(['for-each-ref', '--format=%(objectname) %(refname)', 'refs/tags']);
  await writeFile(join(gitDir, 'packed-refs'), tags);
  const checkout = store.withWorkTree(directory).withEnv({ GIT_INDEX_FILE: join(gitDir, 'index') });
  await checkout.run(['read-tree', '--no-sparse-checkout', '--reset', '-u', commit]);
}

/**
 * Returns those of `paths` that a standalone checkout ignores. It reads the live config, so call it before anything
 * runs in the checkout.
 */
export function selectIgnoredInCheckout(directory: string, paths: string[], env: Environment): Promise<string[]> {
  return selectIgnored(Git.inDirectory(directory, env), paths, ['--no-index']);
}
