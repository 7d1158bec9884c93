import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { TransferChunk } from '#protocol/methods/fans';
import { resolvePaths } from '#protocol/paths';
import { getIncomingDirectory } from './paths.ts';
import { isCommitEntry } from './commit-transfer.ts';
import { FileReceiver } from './file-transfer.ts';

async function receiveChunks(...chunks: TransferChunk[]) {
  const paths = resolvePaths({ FLEET_HOME: mkdtempSync(join(tmpdir(), 'fleet-parcel-')) });
  onTestFinished(() => rmSync(paths.data, { recursive: true }));
  const result = await FileReceiver.open(paths, { accepts: isCommitEntry, maxBytes: 8 }, async (receiver) => {
    for (const chunk of chunks) await receiver.receiveChunk(chunk);
    receiver.endInput();
    await receiver.waitUntilComplete();
    return readFileSync(join(receiver.directory, 'pack'), 'utf8');
  }).catch((error: { code: string }) => error.code);
  expect(readdirSync(getIncomingDirectory(paths))).toEqual([]);
  return result;
}

test('a transfer succeeds only if it is complete, within maxBytes and has only accepted entries, and leaves no files', async () => {
  const [pack, bytes] = [{ path: 'pack' }, Buffer.from('four')];
  expect(await receiveChunks(pack, bytes, bytes, null)).toBe('fourfour');
  expect(await receiveChunks(pack, bytes)).toBe('disconnected');
  expect(await receiveChunks(pack, bytes, bytes, bytes, null)).toBe('too_large');
  expect(await receiveChunks({ path: 'other' }, null)).toBe('protocol');
  expect(await receiveChunks({ ...pack, link: 'elsewhere' }, null)).toBe('protocol');
});
