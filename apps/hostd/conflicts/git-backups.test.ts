import { existsSync, mkdtempSync, rmSync, utimesSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { removeExpiredBackups, saveBackup } from './git-backups.ts';

test('a backup expires 7 days after it was last saved, unless an alert needs it', async () => {
  const stateDirectory = mkdtempSync(join(tmpdir(), 'fleet-backups-'));
  onTestFinished(() => rmSync(stateDirectory, { recursive: true }));
  const saveWithAge = async (content: string, dayCount: number) => {
    const path = await saveBackup(stateDirectory, Buffer.from(content));
    const time = new Date(Date.now() - dayCount * 24 * 3_600_000);
    utimesSync(path, time, time);
    return path;
  };
  const hook = await saveWithAge('hook', 8);
  const script = await saveWithAge(`install ${hook} pre-push`, 8);
  const expired = await saveWithAge('expired', 8);
  const recent = await saveWithAge('recent', 6);
  const savedAgain = await saveWithAge('again', 8);
  await saveBackup(stateDirectory, Buffer.from('again'));
  const paths = [hook, script, expired, recent, savedAgain];

  await removeExpiredBackups(stateDirectory, [`\`sh ${script}\` restores it`]);
  expect(paths.filter((path) => !existsSync(path))).toEqual([expired]);
  await removeExpiredBackups(stateDirectory, []);
  expect(paths.filter(existsSync)).toEqual([recent, savedAgain]);
});
