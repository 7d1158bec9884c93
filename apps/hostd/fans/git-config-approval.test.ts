import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { resolvePaths } from '#protocol/paths';
import { openRepository } from '#worktree/repository';
import { assertSafeRepository } from '../access/task-repository.ts';
import { createConfigSnapshotter } from './git-config-approval.ts';

test('a directory that is replaced after its check does not expose fleet’s state to a pane’s fan', async () => {
  const testDirectory = realpathSync(mkdtempSync(join(tmpdir(), 'fleet task-')));
  onTestFinished(() => rmSync(testDirectory, { recursive: true }));
  const env = { PATH: process.env.PATH!, HOME: testDirectory };
  const [cwd, enclosingDirectory] = [join(testDirectory, 'project'), join(testDirectory, 'around')];
  for (const directory of [cwd, enclosingDirectory]) execFileSync('git', ['init', '--quiet', directory], { env });
  const paths = resolvePaths({ FLEET_HOME: enclosingDirectory });
  mkdirSync(paths.state);

  await assertSafeRepository(paths, { cwd, env });
  renameSync(cwd, `${cwd}-old`);
  symlinkSync(enclosingDirectory, cwd);
  const repository = await openRepository(cwd, env);
  const snapshotConfig = (isForPane: boolean) =>
    createConfigSnapshotter({ paths } as never, repository, { isConfirmed: false, isForPane, env })(repository);
  await expect(snapshotConfig(true)).rejects.toThrow(`overlaps ${paths.state}`);
  await expect(snapshotConfig(false)).resolves.toMatchObject({ root: enclosingDirectory });
});
