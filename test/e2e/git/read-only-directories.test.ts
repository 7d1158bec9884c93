import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { dropPrivileges, installPrivateCopy } from '../../support/unprivileged-user.ts';

const AGENT = [
  'mkdir -p cache/module@v1/inner locked/inner secret/inner',
  'for file in cache/module@v1/inner/file locked/inner/file secret/inner/file src/run.log; do echo data > $file; done',
  'chmod -R a-w cache src; chmod 0 locked/inner locked',
].join('; ');
const LIST_MODES = ['stat', '-c', '%a', 'cache', 'cache/module@v1/inner', 'locked', 'src'];

test('directories with mode 0555 and 0000 are cleaned, restored with their modes, and forgotten', async () => {
  const files = { '.gitignore': 'cache/\nlocked/\n*.log\n', 'src/deep/a.txt': 'a\n' };
  const host = TestHost.createWithProject({ plain: AGENT, unreadable: `${AGENT}; chmod 0 secret` }, files);
  installPrivateCopy(host);
  dropPrivileges(host);
  await host.runOrThrow('fan', 'Fix', '--agents', 'plain,unreadable');
  await host.runOrThrow('wait', 'fix', '--until', 'exit');

  const { attempts } = await host.runJson('clean', 'fix');
  // Git cannot save the contents of an unreadable directory, so that trash must not expire.
  expect(attempts).toMatchObject([{ repositories: [] }, { repositories: ['.'] }]);
  await host.runOrThrow('restore', 'fix');
  for (const { worktree: cwd } of attempts) {
    expect((await host.exec(LIST_MODES, { cwd })).stdout).toBe('555\n555\n0\n555\n');
    const script =
      'chmod 700 locked locked/inner secret; cat */inner/file cache/*/inner/file src/run.log; chmod 0 locked';
    expect((await host.exec(['sh', '-c', script], { cwd })).stdout).toBe('data\n'.repeat(4));
  }
  expect(await host.runOrThrow('clean', 'fix', '--forget', '--yes')).toBe('Forgot fix.\n');
  expect(readdirSync(join(host.fleetHome, 'worktrees/.trash'))).toEqual([]);
});
