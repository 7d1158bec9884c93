import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

const PROJECT_FILE = 'setup = "echo $PORT > deps.lock"\ncopy = [".env"]\ncopy_to = ["build"]\n';

test("on each host, diff, verify and keep include only the agent's changes, also after clean", async () => {
  const laptop = new TestHost();
  laptop.runGit('config', '--global', 'protocol.file.allow', 'always');
  const library = laptop.createRepository({ 'lib.txt': 'broken\n' }, 'library');
  const oldTest = 'test("adds", () => { expect(1 + 1).toBe(2); });\n';
  laptop.createRepository({ '.fleet.toml': PROJECT_FILE, '.gitignore': '.env\n', 'old.test.js': oldTest });
  laptop.runGit('submodule', 'add', library, 'lib');
  laptop.runGit('commit', '-m', 'Add the library');
  laptop.writeFile('home/my project/.env', 'SECRET\n');
  const script = `echo waiting; read line; echo '*.log' > .gitignore; git add -A; git commit -qm Work
    git pull -q --rebase '${laptop.cwd}' main; echo fixed > lib/lib.txt`;
  laptop.configureScriptAgents({ edits: script });
  (await laptop.linkHost('build')).configureScriptAgents({ edits: script });
  await laptop.runOrThrow('fan', 'x', '--agents', 'edits,edits@build', '--yes');
  const names = ['x/edits', 'x/edits-2'];
  for (const name of names) await laptop.waitForText(name, 'waiting');
  laptop.runGit('rm', '-q', 'old.test.js');
  laptop.runGit('commit', '-m', 'Remove a test');
  await laptop.runOrThrow('send', 'x', 'go');
  await laptop.runOrThrow('wait', 'x', '--until', 'exit');

  const files = ['.gitignore', 'lib/lib.txt'];
  const runVerify = async (check: string) =>
    (await laptop.runJson('verify', 'x', '--repeat', '4', '--', check)).attempts;
  const createRows = (verdict: string) => names.map(() => ({ verdict, files, flags: [], conflicts: [] }));
  expect(await runVerify('grep -q fixed lib/lib.txt')).toMatchObject(createRows('fixed'));
  // The upstream commit makes this check pass, so the verdict must not be `fixed`.
  expect(await runVerify('test ! -e old.test.js')).toMatchObject(createRows('passing'));

  await laptop.runOrThrow('clean', 'x');
  for (const name of names) {
    expect((await laptop.runOrThrow('diff', name)).match(/^[-+][^-+].*/gm)).toEqual([
      '-.env',
      '+*.log',
      '-broken',
      '+fixed',
    ]);
  }
  expect(laptop.runGit('ls-tree', '--name-only', 'refs/fleet/x/attempts/edits', '.env')).toBe('');
  expect(await laptop.runJson('keep', 'x/edits-2', '--commit')).toMatchObject({ left_out: [], excluded: ['.env'] });
  expect(laptop.runGit('show', '--format=', '--name-only')).toBe('.gitignore\nlib\n');
  expect(laptop.runGit('status', '--porcelain')).toBe('');
  expect(readFileSync(join(laptop.cwd, 'lib/lib.txt'), 'utf8')).toBe('fixed\n');
  expect(existsSync(join(laptop.cwd, 'deps.lock'))).toBe(false);
});

test('keep reports excluded and ambiguous changes, and an option includes each kind', async () => {
  const host = TestHost.createWithProject(
    { edits: 'echo notes > NOTES.md; echo agent >> deps.lock' },
    { '.fleet.toml': 'setup = "echo setup > deps.lock"\n' },
  );
  await host.runOrThrow('fan', 'x', '--agents', 'edits', '--yes', '--wait');
  const stderr = expect.stringMatching(/what the setup command wrote in deps\.lock\n.*--accept-ambiguous/);
  expect(await host.runFleet('keep', 'x/edits')).toMatchObject({ code: 1, stderr });
  expect((await host.runJson('keep', 'x/edits', '--accept-ambiguous')).files).toEqual(['NOTES.md', 'deps.lock']);
  host.runGit('clean', '--force', 'NOTES.md');
  expect(await host.runFleet('keep', 'x/edits')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('no new changes since its last keep'),
    stderr: expect.stringMatching(/NOTES\.md\. --all/),
  });
  expect((await host.runJson('keep', 'x/edits', '--all', '--accept-ambiguous')).files).toEqual(['NOTES.md']);
});
