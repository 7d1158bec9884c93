import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listFilesRecursively, getStatePath, waitForStoredText } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { killSimultaneously } from '../../support/processes.ts';
import { getNumberLines } from '../../support/shell-snippets.ts';

const FIXTURE = join(import.meta.dirname, 'format-1');

/** Creates a host without a running daemon, with the state directory that a format 1 release left at a reboot. */
function createHostFromFixture(): TestHost {
  const host = new TestHost();
  const files: Record<string, string> = JSON.parse(readFileSync(`${FIXTURE}.json`, 'utf8'));
  for (const [path, text] of Object.entries(files)) {
    host.writeFile(join('fleet/state', path), Buffer.from(text, /history-\d+$/.test(path) ? 'base64' : 'utf8'));
  }
  return host;
}

function findStateFile(host: TestHost, pattern: RegExp): string {
  const panes = listFilesRecursively(getStatePath(host)).filter((path) => path.endsWith('pane.json'));
  const finished = join(
    panes.find((path) => readFileSync(path, 'utf8').includes('"finished"'))!,
    '..',
  );
  return [...listFilesRecursively(finished), ...listFilesRecursively(getStatePath(host))].find((path) =>
    pattern.test(path),
  )!;
}

test('a state directory of format 1 opens', async () => {
  const host = createHostFromFixture();
  const { hosts, panes } = await host.runJson('ls');
  expect(hosts).toMatchObject([{ link: 'local' }, { name: 'build', link: 'stale' }]);
  expect(Object.fromEntries(panes.map((pane: { address: string }) => [pane.address, pane]))).toMatchObject({
    finished: { exit_code: 3, state: 'error', grants: ['read:job/*'] },
    seen: { exit_code: 0, state: 'done' },
    'job/worker': { fan: 'job', agent: 'worker', activity: 'disconnected' },
    'build:remote': { state: 'blocked', message: 'Which one?', stale: true },
  });
  expect((await host.listInboxItems()).map(({ address }) => address!).sort()).toEqual([
    'build:remote',
    'finished',
    'job/worker',
  ]);
  expect(await host.readHistory('finished')).toEqual(getNumberLines(1, 2000).map((n) => `${n} ${'.'.repeat(70)}`));
  expect(await host.readHistory('job/worker')).toEqual(['日本語 in red']);
  expect((await host.runJson('task', 'ls')).tasks).toMatchObject([
    { id: 'first', priority: 1 },
    { id: 'second', depends_on: ['first'] },
  ]);
  expect((await host.runJson('fans')).fans).toMatchObject([
    { name: 'old', state: 'cleaned' },
    { name: 'job', state: 'open' },
  ]);
  expect(await host.runOrThrow('audit')).toContain('read:seen');
  expect((await host.runFleet('diff', 'job/nobody')).stderr).toContain('job/worker');
});

const FILE_PATTERNS = [
  /host\.json$/,
  /state\.json$/,
  /fans\/.*json$/,
  /copies\/.*json$/,
  /pane\.json$/,
  /hosts\/.*json$/,
  /history-\d+$/,
];
const CORRUPTIONS: Record<string, (bytes: Buffer) => Buffer> = {
  empty: () => Buffer.alloc(0),
  truncated: (bytes) => bytes.subarray(0, bytes.length / 2),
  garbage: (bytes) => Buffer.from(bytes.map((byte) => byte ^ 0xa5)),
  'invalid for its schema': () => Buffer.from('{"format":1,"id":[]}'),
  null: () => Buffer.from('null'),
};
// A file is read only if the file that refers to it is valid, so each group is corrupted separately.
const PATTERN_GROUPS = [FILE_PATTERNS.slice(0, 4), FILE_PATTERNS.slice(4, 6), FILE_PATTERNS.slice(6)];

test.each(Object.entries(CORRUPTIONS))('a state file that is %s is quarantined and reported', async (_, corrupt) => {
  for (const kinds of PATTERN_GROUPS) {
    const host = createHostFromFixture();
    const corruptFiles = kinds
      .map((kind) => findStateFile(host, kind))
      .map((path) => {
        const bytes = corrupt(readFileSync(path));
        writeFileSync(path, bytes);
        return { name: path.slice(getStatePath(host).length + 1).replaceAll('/', '-'), bytes };
      });
    await host.runFleet('peek', 'finished');
    await host.runOrThrow('daemon', 'restart');
    const reportedPaths = (await host.listInboxItems()).flatMap(({ kind, message }) =>
      kind === 'damaged_file' ? message!.split(' as ')[1]! : [],
    );
    expect(reportedPaths).toHaveLength(corruptFiles.length);
    for (const { name, bytes } of corruptFiles)
      expect(readFileSync(reportedPaths.find((path) => path.endsWith(name))!)).toEqual(bytes);
    expect(await host.getPane('seen')).toMatchObject({ exit_code: 0 });
  }
});

test('a corrupt scrollback block loses only its own lines, and stays on disk after its alert is acknowledged', async () => {
  const host = createHostFromFixture();
  writeFileSync(findStateFile(host, /history-0$/), 'garbage');
  const lines = await host.readHistory('finished');
  expect([lines[0], lines.at(-1)]).toEqual([
    expect.stringContaining('could not be read'),
    expect.stringMatching(/^2000 /),
  ]);
  await host.runOrThrow('ack', (await host.listInboxItems()).find(({ kind }) => kind === 'damaged_file')!.id);
  expect(listFilesRecursively(getStatePath(host, 'damaged')).map((path) => readFileSync(path, 'utf8'))).toEqual([
    'garbage',
  ]);
});

test('a running pane survives corruption of all its files, and its scrollback is quarantined with them', async () => {
  const host = new TestHost();
  await host.startPane('job', 'seq -f %070g 2000; echo ready; read; echo later; read', '--grant', 'read:*');
  await waitForStoredText(host, 'job', 'ready');
  const [{ id, pid }, daemon] = [await host.getPane('job'), await host.runJson('daemon', 'restart')];
  process.kill(daemon.pid, 'SIGSTOP');
  const block = readFileSync(getStatePath(host, 'panes', id, 'history-0'));
  for (const file of ['pane.json', 'state.json']) writeFileSync(getStatePath(host, 'panes', id, file), '{');
  await killSimultaneously(daemon.pid);
  expect(await host.getPane('job')).toMatchObject({ pid, alive: true, grants: ['read:*'] });
  expect(await host.runOrThrow('peek', 'job')).toContain('some output is missing here');
  await host.runOrThrow('send', 'job', '');
  await waitForStoredText(host, 'job', 'later');
  expect(listFilesRecursively(getStatePath(host, 'damaged')).map((path) => readFileSync(path))).toContainEqual(block);
});

test('a file of a newer format is not modified, the error reports it, and the panes keep running', async () => {
  const host = new TestHost();
  await host.startPane('job', 'read');
  const [job, { pid }] = [await host.getPane('job'), await host.runJson('daemon', 'restart')];
  const path = getStatePath(host, 'host.json');
  const originalContent = readFileSync(path);
  writeFileSync(path, '{"format":2}');
  await killSimultaneously(pid);
  const tooNew = /host\.json has format 2, which is too new for fleet .*: upgrade fleet/;
  expect(await host.runFleet('ls')).toMatchObject({ code: 1, stderr: expect.stringMatching(tooNew) });
  expect(readFileSync(path, 'utf8')).toBe('{"format":2}');
  writeFileSync(path, originalContent);
  await expect.poll(async () => (await host.runFleet('ls')).code).toBe(0);
  expect(await host.getPane('job')).toEqual(job);
});
