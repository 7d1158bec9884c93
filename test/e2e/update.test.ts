import { expect, test } from 'vitest';
import { readTextFile } from '../support/files.ts';
import { TestHost } from '../support/test-host.ts';

/** Its first turn lasts until its worktree has the file `go`. It prints each later prompt. */
const AGENT_SCRIPT = `fleet report working; echo committed > c.txt; git add c.txt; git commit -qm Mine; echo started
until [ -e go ]; do sleep 0.05; done; echo agent > a.txt; fleet report done; exec cat`;

test('update waits for the turn, rebases on each host, lapses verdicts, and sends a conflict to the agent', async () => {
  const laptop = TestHost.createWithProject({ any: AGENT_SCRIPT }, { 'a.txt': 'one\n', '.gitignore': 'go\n' });
  const build = await laptop.linkHost();
  build.configureScriptAgents({ any: AGENT_SCRIPT });
  const fan = await laptop.runJson('fan', 'fix', '--agents', 'any@local,any@build', '--size', '500x20');
  const [local, remote] = fan.attempts;
  const runIn = async ({ worktree }, script: string) => {
    const { code, stdout, stderr } = await laptop.exec(['sh', '-ec', script], { cwd: worktree });
    if (code !== 0) throw new Error(`${script} exited with ${code}: ${stderr}`);
    return stdout;
  };
  const commitOnMain = (path: string) =>
    runIn({ worktree: laptop.cwd }, `echo user > ${path}; git add .; git commit -qm ${path}`);
  for (const { name } of fan.attempts) await laptop.waitForText(name, 'started');
  expect(await runIn(remote, 'git rev-parse main')).toBe(`${fan.base.head}\n`);

  await commitOnMain('b.txt');
  const updating = laptop.runJson('update', 'fix');
  // The commit reaches the other host while the turns are running.
  await expect.poll(() => runIn(remote, 'git log -1 --format=%s main')).toBe('b.txt\n');
  for (const attempt of fan.attempts) await runIn(attempt, 'test ! -e b.txt; touch go');
  expect(await updating).toMatchObject({
    onto: { label: 'main' },
    attempts: [{ state: 'updated' }, { state: 'updated', host: 'build' }],
  });
  for (const attempt of fan.attempts)
    expect(await runIn(attempt, 'git log --format=%s; git status --short')).toBe('Mine\nb.txt\nFirst\n M a.txt\n');
  expect(await runIn(remote, 'git show refs/fleet/fix/before-update/any-2:a.txt')).toBe('agent\n');
  await laptop.runOrThrow('verify', local.name, '--repeat', '1', '--', 'true');
  const getVerdict = async () => (await laptop.getPane(local.name)).verdict;
  await expect.poll(getVerdict).toBe('passing');

  await commitOnMain('d.txt');
  expect(await laptop.runOrThrow('update', local.name)).toContain('fix/any: rebased onto main');
  await expect.poll(getVerdict).toBe('unverified');

  await commitOnMain('a.txt');
  expect(await laptop.runFleet('update', local.name, '--no-prompt')).toMatchObject({
    code: 1,
    stdout: 'fix/any: conflicts with main in a.txt; nothing was changed\n',
  });
  expect((await laptop.runJson('update', remote.name)).attempts).toMatchObject([{ state: 'prompted' }]);
  await laptop.waitForText(remote.name, /in these files: "a.txt"\. .*git rebase --onto/);
  expect(readTextFile(remote.worktree, 'a.txt')).toBe('agent\n');
  await runIn(remote, 'git commit -qam More; git rebase -X theirs main');
  expect((await laptop.runJson('compare', 'fix')).attempts).toMatchObject(
    Array(2).fill({ verdict: 'unverified', files: ['a.txt', 'c.txt'] }),
  );
});
