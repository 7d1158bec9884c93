import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { GitHistory } from './git-history.ts';

test('a history respects its commit limit, returns the version at a given time, and restarts after corruption', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'fleet history-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const env = { PATH: process.env.PATH!, HOME: directory };
  const runGit = (...args: string[]) => execFileSync('git', args, { cwd: directory, env, encoding: 'utf8' }).trim();
  const history = new GitHistory(directory, env, { commits: 5, packs: 3 });
  const createRevision = (index: number) => ({
    message: `é ${index}\n`,
    at: 1e12 + index * 1000,
    files: { f: Buffer.from(`data 3\né${index}`) },
  });
  for (let index = 0; index < 12; index += 4)
    await history.recordRevisions([index, index + 1, index + 2, index + 3].map(createRevision));

  expect(runGit('log', '--format=%s').split('\n')).toEqual(['é 11', 'é 10', 'é 9', 'é 8', 'é 7']);
  expect(runGit('cat-file', '--batch-all-objects', '--batch-check').split('\n')).toHaveLength(15);
  expect((await history.readVersions('f', 1e12 + 9500).next()).value).toBe('data 3\né9');
  expect((await history.readVersions('f', 1e12).next()).done).toBe(true);

  writeFileSync(join(directory, '.git/refs/heads/main.lock'), '');
  await expect(history.recordRevisions([createRevision(12)])).rejects.toThrow(/fast-import failed/);
  await history.repairRepository();
  await history.recordRevisions([createRevision(12)]);
  expect(runGit('log', '--format=%s', '-2')).toBe('é 12\né 11');
  expect(runGit('count-objects')).toMatch(/^0 objects/);

  rmSync(join(directory, '.git/objects/pack'), { recursive: true });
  await history.repairRepository();
  await history.recordRevisions([createRevision(13)]);
  expect(runGit('log', '--format=%s')).toBe('é 13');
});
