import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';

test('overlap detection writes no object to the repository', async () => {
  const edit = 'echo "$1" > a.txt; echo "$1" > untracked.txt; exec sleep 600';
  const host = TestHost.createWithProject({ editor: edit }, { 'a.txt': 'one\n' });
  const before = host.runGit('count-objects', '-v');
  for (const prompt of ['first', 'second']) await host.runOrThrow('fan', prompt, '--agents', 'editor');
  await host.waitForInbox(({ items }) => items.some(({ message }) => message?.includes('the same lines')));
  expect(host.runGit('count-objects', '-v')).toBe(before);
});

test('clean and restore during a loop of git gc --prune=now leave no broken ref', async () => {
  const host = TestHost.createWithProject({ writer: 'for n in $(seq 50); do echo "$1 $n" > file$n; done' });
  await host.runOrThrow('fan', 'Fix', '--agents', 'writer');
  await host.runOrThrow('wait', 'fix', '--until', 'exit');
  const worktree = (await host.runOrThrow('path', 'fix/writer')).trimEnd();
  const stopFile = join(host.root, 'stop');
  const loop = host.spawn(['sh', '-c', 'until [ -e "$0" ]; do git gc -q --prune=now 2>/dev/null; done', stopFile]);
  const roundCount = process.env.FLEET_FULL_SIZE ? 30 : 3;
  for (let round = 0; round < roundCount; round++) {
    await host.exec(['sh', '-c', `for file in file*; do echo ${round} >> $file; done`], { cwd: worktree });
    await host.runOrThrow('clean', 'fix');
    await host.runOrThrow('restore', 'fix');
  }
  host.writeFile('stop', '');
  await once(loop, 'exit');
  expect(await host.exec(['git', 'fsck', '--no-dangling'])).toEqual({ code: 0, stdout: '', stderr: '' });
  expect(readTextFile(worktree, 'file50').split('\n')).toHaveLength(roundCount + 2);
});

test('the next daemon removes the temporary directories of one that was killed', async () => {
  const host = TestHost.createWithProject(
    { writer: 'echo new > new.txt' },
    { '.gitattributes': 'new.txt filter=kill\n' },
  );
  const [pidFile, log] = [join(host.root, 'pid'), join(host.root, 'directories')];
  const logCommand = `printf '%s\\n' "\${GIT_INDEX_FILE%/*}" "$GIT_OBJECT_DIRECTORY" > '${log}'`;
  const filter = `pid=$(cat '${pidFile}') && rm '${pidFile}' && ${logCommand} && kill -KILL $pid; cat`;
  host.runGit('config', 'filter.kill.clean', filter);
  await host.runOrThrow('fan', 'Fix', '--agents', 'writer');
  await host.runOrThrow('wait', 'fix', '--until', 'exit');
  host.writeFile('pid', String((await host.getDaemonStatus()).pid));
  await host.runFleet('diff', 'fix/writer');
  const directories = readTextFile(log).trimEnd().split('\n');
  expect(directories).toEqual([expect.stringContaining('fleet-index-'), expect.stringContaining('fleet-objects-')]);
  await expect.poll(() => directories.filter((directory) => existsSync(directory))).toEqual([]);
});
