// V8 rejects the build's code cache under a different Node version or different flags. The tests use flags.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DIST, TestHost } from '../support/test-host.ts';
import { ScriptedPane } from '../support/scripted-pane.ts';

const env = { NODE_OPTIONS: '--max-old-space-size=3000' };
const IS_ACCEPTED_SCRIPT = `const [code, cachedData] = process.argv.slice(1).map((path) => fs.readFileSync(path));
  console.log(!new vm.Script(String(code), { cachedData }).cachedDataRejected)`;

test('under a different Node, a command creates valid code caches once, and deletes old ones', async () => {
  const host = new TestHost();
  const directory = join(host.fleetHome, 'state/run/code-cache');
  const runLs = () => host.exec(['fleet', 'ls'], { env });
  const listCaches = () => readdirSync(directory).map((name) => join(directory, name));
  const isCacheAccepted = async (bundle: string, cache: string) =>
    JSON.parse((await host.exec(['node', '-e', IS_ACCEPTED_SCRIPT, join(DIST, bundle), cache], { env })).stdout);

  await host.exec(['fleet', '--version'], { env });
  await host.runOrThrow('ls');
  expect(existsSync(directory)).toBe(false);
  expect(await isCacheAccepted('quick.js', join(DIST, 'quick.js.cache'))).toBe(false);

  utimesSync(host.writeFile('fleet/state/run/code-cache/of-an-old-release', ''), 0, 0);
  expect(await runLs()).toMatchObject({ code: 0, stderr: '' });
  const [quick, cli, ...others] = listCaches().sort((a, b) => statSync(a).size - statSync(b).size);
  expect([await isCacheAccepted('quick.js', quick!), await isCacheAccepted('cli.js', cli!), others]).toEqual([
    true,
    true,
    [],
  ]);

  const listInodes = () => listCaches().map((path) => statSync(path).ino);
  const originalInodes = listInodes();
  await runLs();
  expect(listInodes()).toEqual(originalInodes);
});

test('a command works if the code cache cannot be written', async () => {
  const host = new TestHost();
  mkdirSync(join(host.fleetHome, 'state/run'), { recursive: true, mode: 0o700 });
  host.writeFile('fleet/state/run/code-cache', 'in the way');
  expect(await host.exec(['fleet', 'inbox'], { env })).toEqual({
    code: 0,
    stdout: 'Nothing needs you.\n',
    stderr: '',
  });
});

test('a confined pane cannot change a code cache, even if the data directory is the home directory', async () => {
  const host = new TestHost();
  host.env.FLEET_HOME = host.home;
  const pane = await ScriptedPane.start(host, 'confined');
  await host.exec(['fleet', 'ls'], { env });
  const listCaches = (await host.exec(['find', host.home, '-path', '*/code-cache/*'])).stdout.trim().split('\n');
  expect(listCaches).toHaveLength(2);
  expect(await pane.getExitCodes(...listCaches.map((path) => `test -r '${path}' && ! touch '${path}'`))).toEqual([
    0, 0,
  ]);
});

test('the bundles are ASCII, which V8 stores in half the memory', () => {
  const nonAsciiBundles = readdirSync(DIST).filter(
    (name) => name.endsWith('js') && /[^\0-\x7f]/.test(readFileSync(join(DIST, name), 'utf8')),
  );
  expect(nonAsciiBundles).toEqual([]);
});
