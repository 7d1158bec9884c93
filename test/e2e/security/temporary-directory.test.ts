import { existsSync, lstatSync, mkdirSync, readdirSync, rmSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readTextFile, waitForFileText } from '../../support/files.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';
import { TestHost } from '../../support/test-host.ts';
import { dropPrivileges, installPrivateCopy } from '../../support/unprivileged-user.ts';

test.each(['an ordinary user', 'root'])('a running pane and %s share their temporary files', async (user) => {
  const host = new TestHost();
  const temporary = host.env.TMPDIR;
  for (const path of ['tmp/before', 'tmp/earlier/file']) host.writeFile(path, 'old\n');
  if (user !== 'root') {
    installPrivateCopy(host);
    dropPrivileges(host);
  }
  const runAsUser = async (script) => expect((await host.exec(['sh', '-c', script], { cwd: temporary })).code).toBe(0);
  const pane = await ScriptedPane.start(host, 'agent', '--cwd', temporary);
  const waitInPane = (file, text) => pane.runScript(`until grep -qs ${text} ${file}; do sleep 0.05; done`);
  expect((await pane.runScript('cat before earlier/file')).output).toBe('old\nold\n');

  await runAsUser('echo first > "screen shot" && mkdir later && echo first > later/file');
  for (const file of ['"screen shot"', 'later/file']) await waitInPane(file, 'first');
  await host.runOrThrow('daemon', 'restart');
  await runAsUser('sed -i s/first/second/ "screen shot" && mv later moved && mkdir later && echo second > later/file');
  for (const file of ['"screen shot"', 'later/file']) await waitInPane(file, 'second');

  await pane.runScript('sed -i s/old/edited/ before; mkdir work; echo made | tee out > work/out');
  await waitForFileText(join(temporary, 'before'), 'edited');
  for (const file of ['out', 'work/out']) await waitForFileText(join(temporary, file), 'made');
  await pane.runScript('rm out');
  await expect.poll(() => existsSync(join(temporary, 'out'))).toBe(false);

  await host.runOrThrow('kill', 'agent');
  const parent = join(
    temporary,
    readdirSync(temporary).find((name) => name.startsWith('fleet-private-')),
  );
  await expect.poll(() => readdirSync(parent)).toEqual([]);
  expect(lstatSync(join(temporary, 'work')).isDirectory()).toBe(true);
  expect(readTextFile(temporary, 'work/out') + readTextFile(temporary, 'earlier/file')).toBe('made\nold\n');
});

test('what a pane creates is there when it has exited, and replaces nothing that it did not get', async () => {
  const host = new TestHost();
  const temporary = host.env.TMPDIR;
  const target = host.writeFile('target', 'mine\n');
  for (const name of ['old', 'named']) utimesSync(host.writeFile(`tmp/${name}`, 'mine\n'), 1, 1);
  mkdirSync(join(temporary, 'tmp.Ab12Cd'), { mode: 0o700 });
  for (let index = 0; index < 300; index++) symlinkSync(target, join(temporary, `recent-${index}`));
  const script = `cat "${temporary}/named"; cd "$TMPDIR"; echo pane | tee old > out; mkdir tmp.Ab12Cd && touch tmp.Ab12Cd/file`;
  expect(await host.runInPane('agent', script)).toBe('mine\n');
  expect(['out', 'old'].map((name) => readTextFile(temporary, name))).toEqual(['pane\n', 'mine\n']);
  expect(readdirSync(join(temporary, 'tmp.Ab12Cd'))).toEqual([]);
  const parent = join(temporary, `fleet-private-${process.getuid()}`);
  const kept = join(parent, readdirSync(parent)[0], 'files');
  await expect.poll(() => readdirSync(kept).sort()).toEqual(['old', 'tmp.Ab12Cd']);
});

test("a spawned pane can start in its parent's temporary directory", async () => {
  const host = new TestHost();
  const script = 'mkdir "$TMPDIR/work" && cd "$TMPDIR/work" && echo made > file && fleet run --name child -- cat file';
  await host.runInPane('parent', script, '--grant', 'spawn');
  await host.runOrThrow('wait', 'child', '--until', 'exit');
  expect(await host.runOrThrow('peek', 'child')).toBe('made\n');
});

test.each(['an ordinary user', 'root'])(
  "a pane of %s gets only the directory that it names of another pane's",
  async (user) => {
    const host = new TestHost();
    if (user !== 'root') {
      installPrivateCopy(host);
      dropPrivileges(host);
    }
    const work = join(host.env.TMPDIR, 'work');
    const first = await ScriptedPane.start(host, 'first');
    await first.runScript('cd "$TMPDIR" && mkdir work other && echo made | tee work/file other/file');
    await waitForFileText(join(work, 'file'), 'made');
    const script = `cd -P "${work}" && ls .. && cat file && echo reply > file`;
    expect(await host.runInPane('second', script)).toBe('work\nmade\n');
    expect((await first.runScript('cat "$TMPDIR/work/file"')).output).toBe('reply\n');
  },
);

test('a pane starts while directories that it does not name are deleted', async () => {
  const host = new TestHost();
  await host.runOrThrow('ls');
  const timer = setInterval(() => {
    for (let index = 0; index < 16; index++) {
      const directory = join(host.env.TMPDIR, `short-lived-${index}`);
      try {
        rmSync(directory, { recursive: true, force: true });
        mkdirSync(directory);
      } catch {
        // The daemon has published a pane's entry under the free name.
      }
    }
  }, 2);
  try {
    for (let index = 0; index < 6; index++)
      expect(await host.runInPane(`pane${index}`, 'echo started')).toBe('started\n');
  } finally {
    clearInterval(timer);
  }
});
