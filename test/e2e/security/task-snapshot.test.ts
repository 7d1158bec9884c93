import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shellQuote as q } from '#protocol/text';
import { getStatePath } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';

async function waitForTask(host: TestHost) {
  const readTasks = async () => JSON.stringify((await host.runJson('task', 'ls')).tasks);
  await expect.poll(readTasks).toMatch(/did not start|"done"/);
  return readTasks();
}

test('a directory that is replaced by a link to the state during the snapshot adds no state file to the repository', async () => {
  const host = TestHost.createWithProject({ worker: 'true' });
  // A git wrapper swaps the directory after the untracked files are listed and before they are read.
  const swap = `mv -T ${q(host.cwd)} ${q(`${host.cwd}-old`)}; ln -s ${q(getStatePath(host))} ${q(host.cwd)}`;
  host.writeFile('home/my project/host.json', 'mine\n');
  const restore = `rm ${q(host.cwd)}; mv ${q(`${host.cwd}-old`)} ${q(host.cwd)}`;
  const git = `#!/bin/sh
    case "$GIT_WORK_TREE $*" in *project' '*update-index*--add*) ;; *) exec /usr/bin/git "$@" ;; esac
    GIT_DIR=${q(`${host.cwd}-old/.git`)} GIT_OBJECT_DIRECTORY=${q(`${host.cwd}-old/.git/objects`)}
    export GIT_OBJECT_DIRECTORY; unset GIT_COMMON_DIR
    ${swap}; touch "$HOME/swapped"; cd "$GIT_WORK_TREE"; /usr/bin/git "$@"; code=$?; ${restore}; exit $code\n`;
  host.writeFile('bin/git', git, 0o755);
  host.writeFile('home/.profile', `PATH=${q(host.bin)}:$PATH\n`);
  const lead = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  expect(await lead.getExitCodes('fleet task add --id job --agent worker work')).toEqual([0]);
  await waitForTask(host);
  expect(existsSync(join(host.home, 'swapped'))).toBe(true);
  const objects = execFileSync('/usr/bin/git', ['cat-file', '--batch-all-objects', '--batch'], { cwd: host.cwd });
  expect(objects.toString()).not.toContain(readFileSync(getStatePath(host, 'host.json'), 'utf8'));
});

test('a file of `copy` that is a link to the state is copied neither for a pane nor for the user', async () => {
  const files = { '.fleet.toml': 'copy = [".env"]\n', '.gitignore': '.env\n' };
  const host = TestHost.createWithProject({ worker: 'cat .env >> "$HOME/copied"' }, files);
  const dotEnv = host.writeFile('home/my project/.env', 'KEY=1\n');
  await host.runOrThrow('fan', 'first', '--agents', 'worker', '--wait', '--yes');
  const lead = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  await lead.runScript('fleet task add --id plain --agent worker one');
  await waitForTask(host);

  // A later check of the pane's fan copies the file again, and has to do that inside confinement too.
  const fanFiles = readdirSync(getStatePath(host, 'fans'));
  const storedFans = fanFiles.map((file) => JSON.parse(readFileSync(getStatePath(host, 'fans', file), 'utf8')));
  expect(storedFans.filter(({ isForPane }) => isForPane).map(({ name }) => name)).toEqual(['plain']);
  writeFileSync(join((await host.runJson('path', 'plain/worker')).path, 'new.txt'), 'edit\n');
  const { attempts } = await host.runJson('verify', 'plain', '--repeat', '1', '--', 'grep -q KEY=1 .env');
  expect(attempts).toMatchObject([{ runs: 1, passes: 1 }]);

  rmSync(dotEnv);
  symlinkSync(getStatePath(host, 'host.json'), dotEnv);
  await lead.runScript('fleet task add --id linked --agent worker two');
  await expect.poll(() => waitForTask(host)).toContain('did not start');
  expect((await host.runFleet('fan', 'second', '--agents', 'worker', '--wait')).stderr).toContain('hidden from panes');
  expect(readFileSync(join(host.home, 'copied'), 'utf8')).toBe('KEY=1\nKEY=1\n');
});
