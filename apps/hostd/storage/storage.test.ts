import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { CorruptFiles } from './corrupt-files.ts';
import { DebouncedWriter } from './debounced-writer.ts';
import { HostAlerts } from './host-alerts.ts';
import { Identity } from './identity.ts';
import { PersistentDocument } from './persistent-document.ts';

function createStateDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'fleet-storage-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return { directory, corruptFiles: new CorruptFiles(directory, () => {}) };
}

describe('PersistentDocument', () => {
  function createDocument() {
    const { directory, corruptFiles } = createStateDirectory();
    const path = join(directory, 'counter.json');
    const state = { count: 1 };
    const onSaveFailure = vi.fn<() => void>();
    const schema = z.object({ count: z.int() });
    const document = new PersistentDocument({ path, schema, corruptFiles, serialize: () => state, onSaveFailure });
    onTestFinished(() => document.close());
    return { directory, corruptFiles, path, state, document, onSaveFailure };
  }

  test('flush writes a scheduled save with the latest state', async () => {
    const { document, state } = createDocument();
    document.scheduleSave(60_000);
    state.count = 2;
    expect(document.load()).toBeUndefined();
    await document.flush();
    expect(document.load()).toEqual({ count: 2 });
  });

  test.each(['{"format":1,"cou', '{"format":1,"count":"1"}', '{"count":1}'])('%s is quarantined intact', (text) => {
    const { directory, corruptFiles, path, document } = createDocument();
    writeFileSync(path, text);
    expect(document.load()).toBeUndefined();
    const [name] = readdirSync(join(directory, 'damaged')).filter((entry) => entry.endsWith('counter.json'));
    expect(readFileSync(join(directory, 'damaged', name!), 'utf8')).toBe(text);
    const [alert] = corruptFiles.listAlerts();
    expect(corruptFiles.markSeen(alert!.id)).toBe(true);
    expect(new CorruptFiles(directory, () => {}).listAlerts()).toEqual([]);
  });

  test('a newer format is rejected and not quarantined', () => {
    const { corruptFiles, path, document } = createDocument();
    writeFileSync(path, '{"format":2}');
    expect(() => document.load()).toThrow('has format 2');
    expect(corruptFiles.listAlerts()).toEqual([]);
  });

  test('a failed save is reported and keeps the previous content', async () => {
    const { path, state, document, onSaveFailure } = createDocument();
    await document.saveNow();
    state.count = 2;
    mkdirSync(`${path}.new`);
    await expect(document.saveNow()).rejects.toMatchObject({ code: 'storage' });
    expect(onSaveFailure).toHaveBeenCalledOnce();
    expect(document.load()).toEqual({ count: 1 });
  });
});

test('saves do not overlap, and requests made during a save share the next one', async () => {
  const resolvers: (() => void)[] = [];
  const writer = new DebouncedWriter(
    () => new Promise((resolve) => resolvers.push(resolve)),
    () => {},
  );
  void writer.saveNow();
  await expect.poll(() => resolvers.length).toBe(1);
  const requests = [writer.saveNow(), writer.saveNow()];
  await new Promise((resolve) => setImmediate(resolve));
  expect(resolvers).toHaveLength(1);
  resolvers[0]!();
  await expect.poll(() => resolvers.length).toBe(2);
  resolvers[1]!();
  await Promise.all(requests);
  expect(resolvers).toHaveLength(2);
});

test('a save includes the changes that follow its request in the same tick', async () => {
  let count = 0;
  const savedCounts: number[] = [];
  const writer = new DebouncedWriter(
    async () => void savedCounts.push(count),
    () => {},
  );
  void writer.saveNow();
  count++;
  await writer.saveNow();
  expect(savedCounts).toEqual([1]);
});

test('a seen alert stays seen across a restart, until it is withdrawn and raised again', async () => {
  const { directory, corruptFiles } = createStateDirectory();
  const openAlerts = () => new HostAlerts(directory, corruptFiles, { onChange() {}, onSaveFailure() {} });
  const alert = { key: 'link build', kind: 'login', message: 'first' };
  const original = openAlerts();
  original.raise(alert);
  expect(await original.markSeen(original.listViews()[0]!.id)).toBe(true);
  const restarted = openAlerts();
  restarted.raise({ ...alert, message: 'second' });
  expect(restarted.listViews()).toEqual([]);
  restarted.withdraw(alert.key);
  restarted.raise(alert);
  expect(restarted.listViews()).toMatchObject([{ message: 'first' }]);
  await restarted.saver.close();
});

test('the host id and first alias persist, and a configured name takes precedence', async () => {
  const { directory, corruptFiles } = createStateDirectory();
  const openIdentity = (name?: string) =>
    new Identity(directory, { readLastValid: () => ({ name }) }, corruptFiles, () => {});
  const original = openIdentity();
  await original.recordAlias('first');
  await original.recordAlias('second');
  expect([openIdentity().id, openIdentity().name, openIdentity('custom').name]).toEqual([
    original.id,
    'first',
    'custom',
  ]);
});
