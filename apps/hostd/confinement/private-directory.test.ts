import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { PrivateDirectory } from './private-directory.ts';
import { PRIVATE_PARENT_NAME } from './temporary-entries.ts';

function replaceFile(path, text) {
  writeFileSync(`${path}.new`, text);
  renameSync(`${path}.new`, path);
}

const readFiles = (directory) =>
  Object.fromEntries(
    readdirSync(directory, { withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ name }) => [name, readFileSync(join(directory, name), 'utf8')]),
  );

test.runIf(process.platform === 'linux')(
  'the next daemon applies the changes from the time without a daemon',
  async () => {
    const shared = mkdtempSync(join(tmpdir(), 'shared-'));
    onTestFinished(() => rmSync(shared, { recursive: true }));
    const root = join(shared, PRIVATE_PARENT_NAME, 'pane');
    const directory = new PrivateDirectory(root, { paneName: 'pane', controlGlobs: [], reserved: [], mounted: [] });
    mkdirSync(directory.path, { recursive: true });
    writeFileSync(join(root, 'lock'), '');
    utimesSync(join(root, 'lock'), 1, 1);
    directory.saveRecord();
    for (const name of ['pane-edits', 'pane-removes', 'user-edits', 'user-removes'])
      writeFileSync(join(directory.path, name), 'old');
    directory.synchronizeAll();
    await expect.poll(() => readFileSync(join(root, 'record.json'), 'utf8')).toContain('user-removes');

    for (const [actor, path] of Object.entries({ pane: directory.path, user: shared })) {
      replaceFile(join(path, `${actor}-edits`), 'edited');
      rmSync(join(path, `${actor}-removes`));
      writeFileSync(join(path, `${actor}-creates`), 'new');
    }
    mkdirSync(join(shared, 'new-directory'));
    const restored = PrivateDirectory.restore(root);
    restored.synchronizeAfterRestart();

    const expected = { 'pane-edits': 'edited', 'user-edits': 'edited', 'pane-creates': 'new', 'user-creates': 'new' };
    expect([readFiles(shared), readFiles(directory.path)]).toEqual([expected, expected]);
    expect(restored.takePendingMounts()).toEqual([join(shared, 'new-directory')]);
  },
);
