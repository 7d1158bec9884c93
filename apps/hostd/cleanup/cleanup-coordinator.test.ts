import { execFileSync } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FleetError } from '#protocol/errors';
import { resolvePaths } from '#protocol/paths';
import { readBase } from '#worktree/base';
import { snapshotConfig } from '#worktree/config-snapshot';
import { openRepository } from '#worktree/repository';
import { AttemptHosts } from '../fans/attempt-hosts.ts';
import { createWorktree } from '../fans/create-worktree.ts';
import { recordFan } from '../fans/fan-record.ts';
import { type Attempt, FanStore } from '../fans/fan-store.ts';
import { CleanupCoordinator } from './cleanup-coordinator.ts';
import { LocalCleanup } from './local-cleanup.ts';

const REMOTE_ATTEMPT = {
  name: 'remote',
  agent: 'sh',
  host: { id: 'build-id', name: 'build' },
  branch: 'fleet/fix/remote',
  worktree: '/remote',
  isLaunched: true,
};

/** Creates the fan `fix` with one local worktree in a real repository. The link to `build` starts disconnected. */
async function createFixture(remoteAttempts: Attempt[] = []) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'fleet-cleanup-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const env = { PATH: process.env.PATH!, HOME: root };
  const [checkout, paths] = [join(root, 'project'), resolvePaths({ FLEET_HOME: join(root, 'home') })];
  for (const directory of [checkout, paths.state]) mkdirSync(directory, { recursive: true });
  const runGit = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], {
      cwd: checkout,
      env,
      encoding: 'utf8',
    });
  writeFileSync(join(checkout, '.gitignore'), '*.log\n');
  runGit('init', '--quiet');
  runGit('add', '.');
  runGit('commit', '--quiet', '-m', 'Initial commit');

  const link = {
    name: 'build',
    spec: { hostId: 'build-id' },
    isStale: true,
    call: vi.fn(async () => {
      if (link.isStale) throw new FleetError('unreachable', 'build is down', 'Start it.');
      return { attempts: [] };
    }),
  };
  const corruptFiles = { quarantine: vi.fn() };
  const fans = new FanStore(paths.state, corruptFiles);
  const dependencies = {
    paths,
    fans,
    corruptFiles,
    log: { error: vi.fn() },
    alerts: { raise: vi.fn(), withdraw: vi.fn() },
    panes: { all: () => [] },
    links: { all: () => [link] },
    registry: { local: {}, events: new EventEmitter() },
    installGuard: { revertInstalls: vi.fn() },
    trash: { scheduleExpiry: vi.fn() },
    diskUsage: { invalidate: vi.fn() },
    verification: { stopChecks: vi.fn(), deleteRecords: vi.fn() },
    fanListener: { onWorktreeReady: vi.fn() },
  };

  const repository = await snapshotConfig(await openRepository(checkout, env), join(root, 'settings'), env);
  const { head, commit, label } = await readBase(repository, { fan: 'fix', env });
  const worktree = join(paths.worktrees, 'project/fix/local');
  const attempt = { name: 'local', agent: 'sh', branch: 'fleet/fix/local', worktree, isLaunched: true };
  const fan = {
    id: 'fan-id',
    name: 'fix',
    createdAt: Date.now(),
    prompt: 'fix it',
    repository,
    base: { head, commit, label },
    submodules: [],
    copy: [],
    attempts: [attempt, ...remoteAttempts],
  };
  await recordFan(fans, fan, env);
  await createWorktree(dependencies, fan, attempt, { env });
  const localCleanup = new LocalCleanup(dependencies as never);
  Object.assign(dependencies, { attemptHosts: new AttemptHosts({ ...dependencies, localCleanup } as never) });
  const startCoordinator = () => {
    const coordinator = new CleanupCoordinator(dependencies as never);
    onTestFinished(() => coordinator.close());
    coordinator.start();
    return coordinator;
  };
  return { dependencies, fans, fan, link, worktree, origin: { env }, runGit, startCoordinator };
}

test('clean stops the checks and removes the worktree, and restore recreates its changed and ignored files', async () => {
  const { dependencies, fans, worktree, origin, startCoordinator } = await createFixture();
  writeFileSync(join(worktree, 'fix.txt'), 'changed');
  writeFileSync(join(worktree, 'run.log'), 'ignored');
  const coordinator = startCoordinator();

  expect(await coordinator.clean('fix', origin)).toMatchObject([{ name: 'local', state: 'cleaned', is_saved: true }]);
  expect(dependencies.verification.stopChecks).toHaveBeenCalledOnce();
  expect(existsSync(worktree)).toBe(false);
  expect(fans.listOpen()).toEqual([]);

  expect(await coordinator.restore('fix', origin)).toMatchObject([{ name: 'local', state: 'restored' }]);
  expect(readFileSync(join(worktree, 'fix.txt'), 'utf8')).toBe('changed');
  expect(readFileSync(join(worktree, 'run.log'), 'utf8')).toBe('ignored');
  expect(fans.listOpen()).toHaveLength(1);
});

test('forget deletes the record, the refs and the check results of the fan', async () => {
  const { dependencies, fans, origin, runGit, startCoordinator } = await createFixture();
  expect(runGit('for-each-ref')).toContain('fleet');

  expect(await startCoordinator().forget('fix', origin)).toMatchObject({ leftovers: [] });
  expect(fans.all()).toEqual([]);
  expect(runGit('for-each-ref')).not.toContain('fleet');
  expect(dependencies.verification.deleteRecords).toHaveBeenCalledOnce();
});

test('a disconnected host blocks forget, and its pending cleanup is stored and resumes when it connects', async () => {
  const { dependencies, fans, fan, link, origin, startCoordinator } = await createFixture([REMOTE_ATTEMPT]);
  const coordinator = startCoordinator();

  expect(await coordinator.clean('fix', origin)).toMatchObject([
    { state: 'cleaned' },
    { name: 'remote', state: 'pending' },
  ]);
  await expect(coordinator.forget('fix', origin)).rejects.toThrow('build is down');
  expect(fans.all()).toHaveLength(1);
  expect(new CleanupCoordinator(dependencies as never).isUnfinished(fan)).toBe(true);

  link.isStale = false;
  link.call.mockClear();
  dependencies.registry.events.emit('change');
  await vi.waitUntil(() => !new CleanupCoordinator(dependencies as never).isUnfinished(fan), { timeout: 60_000 });
  expect(link.call.mock.calls).toEqual([['share.clean', { fan: 'fix', id: 'fan-id' }]]);
});
