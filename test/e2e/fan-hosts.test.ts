import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import {
  existsSync,
  readdirSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readTextFile } from '../support/files.ts';
import { TestHost } from '../support/test-host.ts';
import { waitForLinkState, createProxiedHost } from '../support/proxied-host.ts';

const FULL_SIZE = process.env.FLEET_FULL_SIZE === '1';

const getHostsByAttempt = ({ attempts }: { attempts: { name: string; host: string }[] }) =>
  Object.fromEntries(attempts.map(({ name, host }) => [name.split('/')[1], host]));

async function addHostWithAgents(laptop: TestHost, name: string, agents: Record<string, string>) {
  const host = await laptop.linkHost(name);
  host.configureScriptAgents(agents);
  return host;
}

async function getFanError(host: TestHost, ...args: string[]) {
  const { code, stderr } = await host.runFleet('--json', 'fan', ...args);
  return { exit: code, ...JSON.parse(stderr).error };
}

test('one fan runs on three hosts from an uncommitted checkout, and has one address', async () => {
  const agentScript =
    'git status --porcelain; git log --format=%s; pwd; read line; echo "$line" > input.txt; git commit -qm Mine a.txt; fleet report done; cat';
  const laptop = TestHost.createWithProject(
    { any: agentScript },
    { 'src/a.txt': 'one\n', 'staged.txt': '', '.gitignore': 'secret\n' },
  );
  const build = await addHostWithAgents(laptop, 'build', { any: agentScript });
  const gpu = await addHostWithAgents(laptop, 'gpu', { any: agentScript, rare: agentScript });
  rmSync(join(gpu.home, '.gitconfig'));
  laptop.writeFile('home/my project/src/a.txt', 'one\ntwo\n');
  laptop.writeFile('home/my project/staged.txt', 'staged\n');
  laptop.runGit('add', 'staged.txt');
  laptop.writeFile('home/my project/notes.md', 'draft\n');
  laptop.writeFile('home/my project/secret', 'key\n');
  const status = laptop.runGit('status', '--porcelain');
  laptop.cwd = join(laptop.cwd, 'src');

  expect(await getFanError(laptop, 'x', '--agents', 'any,rare', '--hosts', 'local,build')).toMatchObject({
    message: 'unknown agent "rare"; build: unknown agent "rare"',
  });
  expect(await getFanError(laptop, 'x', '--agents', 'any@biuld')).toMatchObject({
    message: 'there is no host "biuld"',
  });
  expect(await getFanError(laptop, 'x', '--agents', 'any', '--host', 'build')).toMatchObject({
    hint: expect.stringContaining('--hosts build sends your checkout'),
  });
  await build.runOrThrow('run', '--name', 'fix', '--', 'true');
  expect(await getFanError(laptop, 'x', '--agents', 'any@build', '--name', 'fix')).toMatchObject({
    message: 'the name "fix" is in use on build',
  });
  expect(laptop.runGit('for-each-ref', 'refs/fleet')).toBe('');

  const fan = await laptop.runJson(
    'fan',
    'fix',
    '--agents',
    'any:2,rare',
    '--hosts',
    'local,build,gpu',
    '--size',
    '200x20',
  );
  expect(fan.address).toBe('fix-2');
  expect(getHostsByAttempt(fan)).toEqual({ any: fan.host, 'any-2': 'build', rare: 'gpu' });
  const { worktree } = fan.attempts[2];
  expect(await laptop.waitForText('fix-2/rare', /src\n/)).toContain(`${status}First\n${worktree}/src\n`);
  expect(worktree.startsWith(gpu.fleetHome) && !existsSync(join(worktree, 'secret'))).toBe(true);

  expect((await laptop.runJson('send', 'fix-2', 'hello')).panes).toHaveLength(3);
  await laptop.runOrThrow('wait', 'local:fix-2', '--until', 'done');
  const compared = await laptop.runJson('compare', 'fix-2');
  expect(compared.attempts).toMatchObject(Array(3).fill({ state: 'done', files: ['src/input.txt'] }));
  expect(await laptop.runOrThrow('diff', 'gpu:fix-2/rare')).toContain('+hello\n');
  expect(await laptop.runOrThrow('diff', 'fix-2/any-2', 'fix-2/rare')).toBe('');
  expect(laptop.runGit('log', '-1', '--format=%s by %an', 'refs/fleet/fix-2/attempts/rare^')).toBe('Mine by Dev\n');
  expect((await laptop.runJson('kill', 'build:fix-2')).panes).toMatchObject([{ address: 'build:fix-2/any-2' }]);
  await laptop.runOrThrow('kill', 'fix-2');
  expect((await laptop.listPanes()).filter(({ alive }) => alive)).toEqual([]);
  expect(laptop.runGit('status', '--porcelain')).toBe(status);
});

test('max_agents assigns attempts to the host with free slots, and queues the rest', async () => {
  const laptop = TestHost.createWithProject({});
  const build = await laptop.linkHost();
  const buildConfig = (limit: number) => `max_agents = ${limit}\n[agents.reads]\ncommand = ["sh", "-c", "read line"]\n`;
  laptop.writeConfig(buildConfig(1));
  build.writeConfig(buildConfig(2));
  const fan = await laptop.runJson('fan', 'x', '--agents', 'reads:4', '--hosts', 'local,build');
  expect(Object.values(getHostsByAttempt(fan))).toEqual(['build', fan.host, 'build', 'build']);
  const listQueuedPanes = async () =>
    (await laptop.listPanes()).filter(({ prelude }) => prelude).map(({ host, message }) => `${host} ${message}`);
  await expect.poll(listQueuedPanes).toEqual([expect.stringMatching(/^build queued/)]);
  const running = (await laptop.listPanes()).find(({ host, prelude }) => host === 'build' && !prelude);
  await laptop.runOrThrow('kill', running!.address);
  await expect.poll(listQueuedPanes).toEqual([]);
});

test('--after and --unconfined apply on every host, and a duplicate prompt needs --force', async () => {
  const laptop = TestHost.createWithProject({ ok: 'echo ran' });
  await addHostWithAgents(laptop, 'build', { ok: 'echo ran' });
  await laptop.startPane('first', 'read line');
  const fan = ['Do it', '--agents', 'ok,ok@build'];
  expect(await getFanError(laptop, ...fan, '--after', 'nothing')).toMatchObject({ code: 'not_found' });
  await laptop.runOrThrow('fan', ...fan, '--after', 'first', '--unconfined');
  for (const pane of ['do-it/ok', 'do-it/ok-2']) {
    expect(await laptop.waitForText(pane, /waiting.*first/)).not.toContain('ran');
    expect(await laptop.getPane(pane)).toMatchObject({ confined: false });
  }
  expect(await getFanError(laptop, 'do  it', '--agents', 'ok')).toMatchObject({
    code: 'duplicate',
    message: expect.stringContaining('fan do-it'),
  });
  expect(await laptop.runJson('fan', ...fan, '--force')).toMatchObject({ fan: 'do-it-2' });
  await laptop.runOrThrow('send', 'first', 'go');
  await laptop.runOrThrow('wait', 'do-it', '--until', 'exit');
  expect(await laptop.runOrThrow('peek', 'do-it/ok-2')).toMatch(/ran\n$/);
});

test('a second fan sends only the changes, and finished attempts can be read while their host is down', async () => {
  const files = Array.from({ length: FULL_SIZE ? 20_000 : 300 }, (_, n) => [
    `src/${n % 20}/${n}.txt`,
    randomBytes(600).toString('hex'),
  ]);
  const long = randomBytes(100_000).toString('hex').replace(/.{80}/g, '$&\n');
  const laptop = TestHost.createWithProject({ edits: 'true' }, { ...Object.fromEntries(files), 'long.txt': long });
  laptop.writeFile('home/my project/untracked.bin', randomBytes(200_000));
  const { host: build, proxy } = await createProxiedHost(laptop);
  build.configureScriptAgents({ edits: 'echo "$1" > answer.txt' });
  // Reads the ref directly, because `compare` and `diff` would fetch it.
  const waitForFetch = (fan: string) =>
    expect.poll(() => laptop.runGit('show', `refs/fleet/${fan}/attempts/edits:answer.txt`)).toBe(`${fan}\n`);

  expect(await laptop.runOrThrow('fan', 'first', '--agents', 'edits@build')).toMatch(
    /sent [\d.]+ [kM]B to build\n.*HOST.*\nfirst\/edits +build /,
  );
  await waitForFetch('first');
  laptop.writeFile('home/my project/long.txt', `${long}\none more line\n`);
  const before = proxy.transferredBytes.up + proxy.transferredBytes.down;
  const second = await laptop.runJson('fan', 'second', '--agents', 'edits@build');
  await waitForFetch('second');
  const transferredBytes = proxy.transferredBytes.up + proxy.transferredBytes.down - before;
  if (FULL_SIZE) console.log(`the second fan and its result took ${transferredBytes} bytes on the wire`);
  expect(transferredBytes).toBeLessThan(20_000);
  expect(readTextFile(second.attempts[0].worktree, 'long.txt')).toBe(`${long}\none more line\n`);

  proxy.disconnect();
  await waitForLinkState(laptop, 'stale');
  expect(await laptop.runOrThrow('diff', 'first/edits')).toContain('+first\n');
  // Runs while nothing writes: fsck reports a ref that is created during its run as broken.
  expect(laptop.runGit('fsck', '--no-dangling')).toBe('');
  expect(await getFanError(laptop, 'third', '--agents', 'edits@build')).toMatchObject({ exit: 3 });
  expect(await laptop.runJson('fan', 'third', '--agents', 'edits', '--hosts', 'build,local')).toMatchObject({
    sent: [],
    notes: [expect.stringMatching(/^left out build: /)],
  });
});

test('repeating the command completes a transfer after a disconnect or a remote daemon crash', async () => {
  const laptop = TestHost.createWithProject({ ok: 'true' }, { 'big.txt': randomBytes(1_500_000).toString('hex') });
  const { host: build, proxy } = await createProxiedHost(laptop, { bitsPerSecond: 8e6 });
  build.configureScriptAgents({ ok: 'wc -c < big.txt' });
  const runInterruptedFan = async (agents: string, interrupt: () => unknown) => {
    const before = proxy.transferredBytes.up;
    const fan = laptop.runFleet('fan', 'x', '--agents', agents);
    await expect.poll(() => proxy.transferredBytes.up - before).toBeGreaterThan(100_000);
    interrupt();
    return fan;
  };

  expect(await runInterruptedFan('ok@build', () => proxy.disconnect())).toMatchObject({ code: 3 });
  expect(laptop.runGit('for-each-ref', 'refs/fleet')).toBe('');
  proxy.restore();
  await waitForLinkState(laptop, 'up');
  const { pid } = await build.getDaemonStatus();
  expect(await runInterruptedFan('ok,ok@build', () => process.kill(pid!, 'SIGKILL'))).toMatchObject({
    code: 5,
    stderr: expect.stringContaining('the same command starts the attempts that are missing'),
  });
  const first = await laptop.getPane('x/ok');

  expect(await laptop.runJson('fan', 'x', '--agents', 'ok,ok@build')).toMatchObject({ fan: 'x' });
  await laptop.waitForText('x/ok-2', '3000000');
  expect(await laptop.listPanes()).toMatchObject([{ id: first.id }, { host: 'build' }]);
  expect(readdirSync(join(build.fleetHome, 'cache/incoming')).length).toBeLessThanOrEqual(1);
});

test('diff and verify continue automatically after a disconnect', async () => {
  const laptop = TestHost.createWithProject({});
  const { host: build, proxy } = await createProxiedHost(laptop);
  build.configureScriptAgents({ idle: 'exec cat' });
  const { attempts } = await laptop.runJson('fan', 'x', '--agents', 'idle@build');
  writeFileSync(join(attempts[0].worktree, 'new.txt'), 'late\n');

  proxy.dropData('down');
  const diff = laptop.runFleet('diff', 'x/idle');
  const [cache] = readdirSync(join(build.fleetHome, 'cache')).filter((name) => name.endsWith('.git'));
  const hasSnapshot = () =>
    laptop.runGit('--git-dir', join(build.fleetHome, 'cache', cache!), 'for-each-ref', 'refs/fleet/x/attempts/idle') !==
    '';
  await expect.poll(hasSnapshot).toBe(true);
  proxy.disconnect();
  proxy.restore();
  expect(await diff).toMatchObject({ code: 0, stdout: expect.stringContaining('+late'), stderr: '' });

  const check = 'touch ~/began; until test -e ~/go; do sleep 0.1; done';
  const verify = laptop.runJson('verify', 'x', '--repeat', '1', '--', check);
  await expect.poll(() => existsSync(join(build.home, 'began'))).toBe(true);
  proxy.disconnect();
  proxy.restore();
  build.writeFile('home/go', '');
  expect((await verify).attempts).toMatchObject([{ verdict: 'passing', runs: 1 }]);
});

test("a cache is deleted after a week without use, unless it contains a fan or an agent's branch", async () => {
  const laptop = TestHost.createWithProject({});
  const build = await addHostWithAgents(laptop, 'build', { does: 'eval "$1"' });
  const directory = join(build.fleetHome, 'cache');
  const listCaches = () => readdirSync(directory).filter((name) => name.endsWith('.git'));
  const jobs = { branched: 'git branch mine', cleaned: 'true', recent: 'true', unused: 'true' };
  for (const [name, script] of Object.entries(jobs)) {
    laptop.createRepository(undefined, name);
    await laptop.runOrThrow('fan', script, '--name', name, '--agents', 'does@build', '--wait');
    await laptop.runOrThrow('clean', name, ...(name === 'cleaned' ? [] : ['--forget', '--yes']));
  }
  const weekAgo = new Date(Date.now() - 7 * 24 * 3_600_000);
  for (const name of listCaches()) if (!name.startsWith('recent')) utimesSync(join(directory, name), weekAgo, weekAgo);
  await build.runOrThrow('daemon', 'restart');
  await expect.poll(() => listCaches().map((name) => name.split('-')[0])).toEqual(['branched', 'cleaned', 'recent']);
  await laptop.runOrThrow('fan', 'true', '--agents', 'does@build');
});

test("an attempt on another host fetches from and pushes to the checkout's network remotes", async () => {
  const laptop = TestHost.createWithProject({});
  const build = await addHostWithAgents(laptop, 'build', { does: 'eval "$1"' });
  const origin = join(laptop.home, 'origin.git');
  laptop.runGit('clone', '--bare', '.', origin);
  const server = createServer((socket) => {
    const flags = ['--inetd', '--export-all', '--enable=receive-pack', `--base-path=${laptop.home}`];
    const { stdin, stdout } = laptop.spawn(['git', 'daemon', ...flags]);
    socket.on('error', () => {}).pipe(stdin);
    stdout.pipe(socket);
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  laptop.runGit('remote', 'add', 'origin', `git://${address}/origin.git`);
  laptop.runGit('remote', 'add', 'private', `https://user:token@${address}/private.git`);
  laptop.runGit('remote', 'add', 'backup', origin);

  const script = [
    'git fetch origin && git remote > names && git remote get-url private >> names && git rev-parse origin/main >> names',
    'git add names && git commit -m Remotes && git push -u origin HEAD',
  ].join(' && ');
  await laptop.runOrThrow('fan', script, '--name', 'f', '--agents', 'does@build', '--wait');
  expect(laptop.runGit(`--git-dir=${origin}`, 'show', 'fleet/f/does:names')).toBe(
    `origin\nprivate\nhttps://${address}/private.git\n${laptop.runGit('rev-parse', 'HEAD')}`,
  );
  expect(await laptop.runOrThrow('diff', 'f/does', '--name-only')).toBe('names\n');

  // Remote-tracking refs do not prevent the eviction of the cache.
  await laptop.runOrThrow('clean', 'f', '--forget', '--yes');
  const directory = join(build.fleetHome, 'cache');
  const listCaches = () => readdirSync(directory).filter((name) => name.endsWith('.git'));
  expect(listCaches()).toHaveLength(1);
  for (const name of listCaches()) utimesSync(join(directory, name), 0, 0);
  await build.runOrThrow('daemon', 'restart');
  await expect.poll(listCaches).toEqual([]);
});

test('copied files go only to the hosts in copy_to, and never count as changes', async () => {
  const toml = 'setup = "cat .env > built || true"\ncopy = [".env", "tools"]\ncopy_to = ["build"]\n';
  const laptop = TestHost.createWithProject({}, { '.fleet.toml': toml, '.gitignore': 'tools/\n' });
  laptop.writeFile('home/.config/git/ignore', '.env\n');
  laptop.writeFile('home/my project/.git/info/exclude', 'built\n');
  laptop.writeFile('home/keys.env', 'KEY=hush\n', 0o600);
  symlinkSync('../keys.env', join(laptop.cwd, '.env'));
  laptop.writeFile('home/my project/tools/bin/run', '#!/bin/sh\n', 0o755);
  symlinkSync('bin/run', join(laptop.cwd, 'tools/link'));
  const build = await addHostWithAgents(laptop, 'build', { ok: 'true' });
  const gpu = await addHostWithAgents(laptop, 'gpu', { ok: 'true' });

  const fan = await laptop.runJson('fan', 'x', '--agents', 'ok@build,ok@gpu', '--yes');
  expect(fan.notes).toEqual(['gpu gets no copied files: copy_to does not name it']);
  await laptop.runOrThrow('wait', 'x', '--until', 'exit');
  const { worktree } = fan.attempts[0];
  expect([readTextFile(worktree, 'built'), readlinkSync(join(worktree, 'tools/link'))]).toEqual([
    'KEY=hush\n',
    'bin/run',
  ]);
  expect(['.env', 'tools/bin/run'].map((path) => statSync(join(worktree, path)).mode & 0o177)).toEqual([0, 0o155]);
  // Checks grep's output, because its exit code is 2 if a daemon renames a file during the search.
  const { stdout } = await laptop.exec(['grep', '-rl', '--devices=skip', 'hush', build.fleetHome, gpu.fleetHome]);
  expect([stdout.includes(build.fleetHome), stdout.includes(gpu.fleetHome)]).toEqual([true, false]);
  expect((await laptop.runJson('compare', 'x')).attempts).toMatchObject([{ files: [] }, { files: [] }]);
});

test('submodules and LFS files are transferred in both directions, or the error names them', async () => {
  const script =
    'cat model.bin lib/data.bin lib/lib.txt lib/inner/inner.txt; git status --porcelain; echo trained > model.bin';
  const laptop = new TestHost();
  laptop.runGit('lfs', 'install', '--skip-repo');
  laptop.runGit('config', '--global', 'protocol.file.allow', 'always');
  const tracked = { '.gitattributes': '*.bin filter=lfs diff=lfs merge=lfs -text\n' };
  const addSubmodule = (source: string, path: string) => {
    laptop.runGit('submodule', 'add', source, path);
    laptop.runGit('submodule', 'update', '--init', '--recursive');
    laptop.runGit('commit', '-m', 'Add');
  };
  const inner = laptop.createRepository({ 'inner.txt': 'inner\n' }, 'inner');
  const library = laptop.createRepository({ ...tracked, 'lib.txt': 'old\n', 'data.bin': 'data\n' }, 'library');
  addSubmodule(inner, 'inner');
  laptop.createRepository({ ...tracked, 'model.bin': 'weights\n' });
  addSubmodule(library, 'lib');
  laptop.writeFile('home/my project/lib/lib.txt', 'edited\n');
  laptop.configureScriptAgents({ trains: script });
  await addHostWithAgents(laptop, 'build', { trains: script });

  const fan = await laptop.runJson('fan', 'x', '--agents', 'trains,trains@build');
  expect(fan.base.modified).toEqual(['lib/lib.txt']);
  await laptop.runOrThrow('wait', 'x', '--until', 'exit');
  for (const { name } of fan.attempts)
    expect(await laptop.runOrThrow('peek', name)).toBe('weights\ndata\nedited\ninner\n M lib\n');
  const objects = join(laptop.cwd, '.git/lfs/objects');
  expect(await laptop.runOrThrow('diff', 'x/trains-2', '--stat')).toMatch(/model.bin.*\n 1 file changed/);
  expect(laptop.runGit('cat-file', '--filters', 'refs/fleet/x/attempts/trains-2:model.bin')).toBe('trained\n');

  const { attempts } = await laptop.runJson('compare', 'x');
  // The user's own uncommitted edit in the submodule is not a change of either attempt.
  expect(attempts).toMatchObject(Array(2).fill({ files: ['model.bin'], flags: [] }));

  // A host whose PATH has git and a shell, and no git-lfs.
  const bare = new TestHost();
  for (const program of ['git', 'sh', 'env']) symlinkSync(`/usr/bin/${program}`, join(bare.bin, program));
  Object.assign(bare.env, { PATH: bare.bin, SHELL: '/bin/false' });
  bare.configureScriptAgents({ trains: script });
  await laptop.runOrThrow('host', 'add', 'bare', '--via', bare.via);
  expect(await getFanError(laptop, 'y', '--agents', 'trains@bare')).toMatchObject({
    message: 'bare has no git-lfs, which these files need: model.bin, lib/data.bin',
  });
  laptop.writeFile('home/my project/other.bin', 'other\n');
  laptop.runGit('add', 'other.bin');
  laptop.runGit('commit', '-m', 'Other');
  rmSync(objects, { recursive: true });
  expect(await getFanError(laptop, 'y', '--agents', 'trains@build', '--base', 'HEAD')).toMatchObject({
    message: 'these LFS files were never downloaded here, so they cannot reach build: other.bin',
  });
  laptop.runGit(
    'update-index',
    '--cacheinfo',
    `160000,${'1'.repeat(laptop.runGit('rev-parse', 'HEAD').trim().length)},lib`,
  );
  laptop.runGit('commit', '-m', 'Move');
  expect(await getFanError(laptop, 'y', '--agents', 'trains@build', '--base', 'HEAD')).toMatchObject({
    message: expect.stringMatching(/submodule .*\/lib lacks the commit 1111111/),
  });
  expect(laptop.runGit('for-each-ref', 'refs/fleet/y')).toBe('');
});

test('fans work from shallow and partial clones, also after a clone is deepened', async () => {
  const laptop = TestHost.createWithProject({}, { file: '1' });
  const source = laptop.cwd;
  laptop.runGit('config', 'uploadpack.allowFilter', 'true');
  for (const version of ['2', '3']) {
    laptop.writeFile('home/my project/file', version);
    laptop.runGit('commit', '-am', version);
  }
  await addHostWithAgents(laptop, 'build', {
    logs: 'git log --format=%s | xargs; git fsck --no-dangling --no-progress; cat file; echo > new',
  });
  const cloneRepository = (name: string, flag: string) => {
    laptop.runGit('clone', flag, `file://${source}`, join(laptop.home, name));
    laptop.cwd = join(laptop.home, name);
  };
  const runFanAndPeek = async (name: string, ...flags: string[]) => {
    const { attempts } = await laptop.runJson('fan', name, '--agents', 'logs@build', '--wait', ...flags);
    expect(attempts[0].files).toEqual(['new']);
    return (await laptop.runOrThrow('peek', `${name}/logs`)).replace(/^notice:.*\n/gm, '');
  };

  cloneRepository('shallow', '--depth=1');
  expect(await runFanAndPeek('a')).toBe('3\n3\n');
  laptop.runGit('fetch', '--unshallow');
  expect(await runFanAndPeek('b', '--base', 'HEAD~')).toBe('2 First\n2\n');
  cloneRepository('partial', '--filter=blob:none');
  rmSync(source, { recursive: true });
  expect(await runFanAndPeek('c')).toBe('3\n3\n');
});
