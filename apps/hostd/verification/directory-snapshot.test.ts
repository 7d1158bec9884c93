import { execSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { DirectorySnapshot } from './directory-snapshot.ts';

const MUTATION_SCRIPTS = [
  'echo more >> a/b/file; touch -r top a/b/file',
  'rm -r a; mkdir -p new/deep; touch new/deep/file',
  'mv a/b a/c; mv top a/b',
  'rm link; ln -s ../outside link; rm -r a; ln -s ../outside a',
  'chmod 500 a/b; chmod +x top',
  'mv a/b swap; mv empty a/b; mv swap empty',
  'for n in $(seq 300); do touch $n; done',
];

test('restores the directory after any modification, and changes nothing outside it', async () => {
  const root = mkdtempSync(join(tmpdir(), 'fleet-pristine-'));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const runShell = (script: string) => execSync(`cd tree; ${script}`, { cwd: root, encoding: 'utf8' });
  execSync('mkdir -p tree/a/b tree/empty outside/b; echo mine > outside/b/file', { cwd: root });
  runShell('echo one > a/b/file; echo two > top; ln -s top link');
  const listFiles = () =>
    runShell("find . ../outside -printf '%p %M %l\\n' -type f -printf '%T@\\n' -exec cat {} ';' | sort");
  const original = listFiles();
  const snapshot = new DirectorySnapshot(join(root, 'tree'));
  await snapshot.capture();
  for (const script of MUTATION_SCRIPTS) {
    runShell(script);
    await snapshot.restore();
    expect([script, listFiles()]).toEqual([script, original]);
  }
});
