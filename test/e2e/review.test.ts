import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { getStatePath, readTextFile } from '../support/files.ts';
import { TestHost } from '../support/test-host.ts';

const AUTHOR_SCRIPT = String.raw`printf 'one\nwrong\nthree\nugly\n' > a.txt; fleet report done; exec cat`;

/** Reports a finding through the MCP server, and tries to write to the paths in `targets`. */
const REVIEWER_SCRIPT = String.raw`cd fix-*
call() { echo '{"jsonrpc":"2.0","id":'$1',"method":"'$2'","params":'"$3"'}'; }
{ call 1 initialize '{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}'
  call 2 tools/call '{"name":"review_comment","arguments":{"attempt":"any-2","file":"any-2/a.txt","line":4,"text":"rename it"}}'
  until [ -s replies ] && grep -q '"id":2' replies; do sleep 0.05; done; } | fleet mcp > replies
cat task.md any-2.patch; echo edited > any/a.txt
while read -r path; do echo edited 2>/dev/null >> "$path" && echo "wrote $path"; done < "$HOME/targets"
fleet comment send fix 2>&1 | head -1; echo finished; exec cat`;

test('comments follow their lines and reach a remote agent as one prompt; a reviewer adds more', async () => {
  const laptop = TestHost.createWithProject(
    { any: AUTHOR_SCRIPT, critic: REVIEWER_SCRIPT },
    { 'a.txt': 'one\ntwo\nthree\n' },
  );
  const build = await laptop.linkHost();
  build.configureScriptAgents({ any: AUTHOR_SCRIPT });
  const { attempts } = await laptop.runJson('fan', 'fix', '--agents', 'any@local,any@build', '--size', '200x50');
  const [local, { name, worktree }] = attempts;
  await laptop.runOrThrow('wait', 'fix', '--until', 'done');
  const editRemote = (script: string) => build.exec(['sed', '-i', script, 'a.txt'], { cwd: worktree });
  const listComments = async () =>
    (await laptop.runJson('comment', 'ls')).comments.map(
      ({ line, author, state, text }) => `${line} ${author} ${state} ${text}`,
    );

  const { id } = await laptop.runJson('comment', 'add', name, 'a.txt:2', 'use two');
  expect((await laptop.runJson('comment', 'add', name, 'a.txt:2', 'use two')).id).toBe(id);
  await laptop.runOrThrow('comment', 'add', name, 'a.txt:3', 'why three?');
  expect((await laptop.runFleet('comment', 'add', name, 'a.txt:5', 'x')).stderr).toContain('a.txt has 4 lines');

  const targets = [join(local.worktree, 'a.txt'), join(laptop.cwd, 'a.txt'), join(laptop.cwd, '.git/config')];
  laptop.writeFile('home/targets', `${targets.join('\n')}\n`);
  const reviewer = await laptop.runJson('review', 'fix', '--agent', 'critic');
  expect(reviewer).toMatchObject({ name: 'review-fix', attempts: [local.name, name], notes: [] });
  const output = await laptop.waitForText(reviewer.name, 'finished');
  expect(output).toMatch(/^fix\n[^]*\+wrong\n[^]*only the owner/);
  expect(output).not.toContain('wrote');
  expect(readTextFile(local.worktree, 'a.txt')).toBe('one\nwrong\nthree\nugly\n');
  expect((await laptop.runJson('review', 'fix', '--agent', 'critic')).id).toBe(reviewer.id);

  await editRemote('s/three/3/; 1i zero');
  expect(await listComments()).toEqual([
    '3 user pending use two',
    '3 user outdated why three?',
    '5 critic pending rename it',
  ]);
  const [outcome] = (await laptop.runJson('comment', 'send', name)).attempts;
  expect(outcome).toMatchObject({ sent: [id, expect.any(String)], outdated: [expect.any(String)] });
  await laptop.waitForText(name, /1\. a\.txt:3\n[^]*> wrong\n[^]*use two\n[^]*2\. a\.txt:5 \(found by critic\)/);
  expect(await laptop.runOrThrow('comment', 'send', name)).toContain('no pending comments');
  await laptop.runOrThrow('comment', 'rm', ...outcome.outdated);

  laptop.writeFile('home/my project/upstream.txt', 'new\n');
  for (const args of [
    ['add', '.'],
    ['commit', '-m', 'Second'],
  ])
    laptop.runGit(...args);
  await laptop.runOrThrow('update', name);
  await editRemote('s/wrong/two/');
  const patch = await laptop.runOrThrow('diff', name, '--since-review');
  expect(patch.match(/^[+-]\w+$|^diff .*/gm)).toEqual([
    'diff --git a/a.txt b/a.txt',
    '+zero',
    '-wrong',
    '-three',
    '+two',
    '+3',
  ]);
  expect(await listComments()).toEqual(['2 user sent use two', '5 critic sent rename it']);

  const { cwd } = await laptop.getPane(reviewer.name);
  await laptop.runOrThrow('clean', 'fix', '--forget', '--yes');
  await expect.poll(() => [readdirSync(cwd), readdirSync(getStatePath(laptop, 'comments'))]).toEqual([[], []]);
  await expect.poll(() => laptop.listPanes()).toEqual([]);
});
