import { existsSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { VERSION } from '#protocol/version';
import type { ItemDocument } from '#protocol/views';
import { listFilesRecursively, readTextFile, getStatePath } from '../../support/files.ts';
import { DIST, TestHost } from '../../support/test-host.ts';
import { buildRelease, hasReleaseCommit, RELEASE_COMMIT } from '../../support/previous-release.ts';
import { waitForLinkState } from '../../support/proxied-host.ts';

/** Appends its prompt, and then each line that it is sent, to a file that is named after its pane. */
const EDITOR = `file=$(echo "$FLEET_PANE" | tr / -).txt line=$1
while echo "$line" >>"$file"; fleet report done; echo "wrote $line."; do read -r line || exit; done`;
const QUESTIONER = `fleet report blocked --kind question --message "Which one?"
while read -r line; do echo "received $line."; done`;

interface Hosts {
  laptop: TestHost;
  build: TestHost;
}

function installBuild(host: TestHost, dist: string): void {
  for (const name of ['fleet', 'fleet-hostd']) {
    rmSync(join(host.bin, name));
    symlinkSync(join(dist, `${name}.cjs`), join(host.bin, name));
  }
}

async function listProcessIds(host: TestHost) {
  const panes = (await host.listPanes()).filter(({ alive }) => alive);
  return Object.fromEntries(panes.map(({ address, pid }) => [address, pid]));
}

/** Installs this build on `host` itself, and restarts its daemon. */
async function upgradeLocally(host: TestHost): Promise<string> {
  installBuild(host, DIST);
  await host.runOrThrow('daemon', 'restart');
  return DIST;
}

/** Installs this build on `build` from an upgraded laptop. The `fleet` on the PATH of `build` remains the old one. */
async function upgradeThroughLink({ laptop, build }: Hosts): Promise<string> {
  expect(await laptop.runOrThrow('host', 'upgrade')).toContain(`build now runs fleet ${VERSION}`);
  return join(build.fleetHome, 'releases');
}

/** `upgrade` resolves with the directory of the new installation. */
async function checkUpgrade(
  { laptop }: Hosts,
  host: TestHost,
  upgrade: (host: TestHost) => Promise<string>,
): Promise<void> {
  const [expectedIds, previous] = [await listProcessIds(laptop), await host.getDaemonStatus()];
  const directory = await upgrade(host);
  expect(await host.getDaemonStatus()).toMatchObject({ version: VERSION, keeper_pid: previous.keeper_pid });
  expect(readTextFile(getStatePath(host, 'bin/fleet'))).toContain(directory);
  await waitForLinkState(laptop, 'up');
  expect(await listProcessIds(laptop)).toEqual(expectedIds);
}

async function startFan({ laptop }: Hosts, fan: string): Promise<void> {
  await laptop.runOrThrow('fan', 'first', '--name', fan, '--force', '--agents', 'near@local,far@build');
  for (const attempt of ['near', 'far']) await laptop.waitForText(`${fan}/${attempt}`, 'wrote first.');
}

/** Takes a fan of `startFan` through every command up to `restore`. */
async function checkFanWorkflow({ laptop }: Hosts, fan: string): Promise<void> {
  await laptop.runOrThrow('send', fan, 'second');
  for (const attempt of ['near', 'far']) await laptop.waitForText(`${fan}/${attempt}`, 'wrote second.');
  const byName = (a: { name: string }, b: { name: string }) => a.name.localeCompare(b.name);
  const verified = await laptop.runJson('verify', fan, '--repeat', '1', '--', 'sh', '-c', `test -e ${fan}-far.txt`);
  expect(verified.base).toMatchObject({ runs: 1, passes: 0 });
  const { attempts } = await laptop.runJson('compare', fan);
  expect(attempts.sort(byName)).toMatchObject([
    { host: 'build', files: [`${fan}-far.txt`], added: 2, runs: 1, passes: 1 },
    { files: [`${fan}-near.txt`], added: 2, runs: 1, passes: 0 },
  ]);
  for (const attempt of ['near', 'far']) {
    expect(await laptop.runOrThrow('diff', `${fan}/${attempt}`)).toContain('+first\n+second\n');
    expect(await laptop.runJson('keep', `${fan}/${attempt}`, '--commit')).toMatchObject({ conflicts: [] });
    expect(laptop.runGit('show', `HEAD:${fan}-${attempt}.txt`)).toBe('first\nsecond\n');
  }
  expect(laptop.runGit('status', '--porcelain')).toBe('');

  expect((await laptop.runJson('clean', fan)).attempts).toMatchObject(Array(2).fill({ state: 'cleaned' }));
  for (const { worktree } of attempts) expect(existsSync(worktree)).toBe(false);
  await checkRestore(laptop, fan, 'first\nsecond\n');
}

async function checkRestore(laptop: TestHost, fan: string, expectedContent: string): Promise<void> {
  const { attempts } = await laptop.runJson('restore', fan);
  expect(attempts).toMatchObject(Array(2).fill({ state: 'restored' }));
  for (const { name, worktree } of attempts)
    expect(readTextFile(worktree, `${name.replace('/', '-')}.txt`)).toBe(expectedContent);
}

/** The panes, tasks and locks were created by the release. */
async function checkPanesAndBoard({ laptop, build }: Hosts, label: string): Promise<void> {
  for (const pane of ['local-holder', 'build:remote-holder']) {
    await laptop.runOrThrow('report', 'blocked', '--kind', 'question', '--message', label, '--pane', pane);
    const isQuestion = ({ address, message }: ItemDocument) => address === pane && message === label;
    const { items } = await laptop.waitForInbox((inbox) => inbox.items.some(isQuestion));
    await laptop.runOrThrow('answer', items.find(isQuestion)!.id, label);
    await laptop.waitForText(pane, `received ${label}.`);
  }
  for (const resource of ['database', 'build:port:8000'])
    expect(await laptop.runFleet('lock', resource, '--', 'true')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('held by'),
    });
  await laptop.runOrThrow('lock', 'build:port:8001', '--', 'true');
  const { id } = await laptop.runJson('task', 'claim', `build:${label}`);
  await laptop.runOrThrow('task', 'done', `build:${id}`);
  expect((await build.runJson('task', 'ls')).tasks).toContainEqual(expect.objectContaining({ id, state: 'done' }));
}

test.for(['laptop', 'build'] as const)(
  'two hosts of release 0.1.0 keep working while they are upgraded, %s first',
  { timeout: 600_000 },
  async (firstName, { skip }) => {
    skip(!hasReleaseCommit(), `commit ${RELEASE_COMMIT} is not in the git history; see stored-files.test.ts`);
    const releaseDist = await buildRelease();
    const hosts = { laptop: TestHost.createWithProject({ near: EDITOR }), build: new TestHost() };
    const { laptop, build } = hosts;
    build.configureScriptAgents({ far: EDITOR });
    for (const host of [laptop, build]) installBuild(host, releaseDist);
    await laptop.runOrThrow('host', 'add', 'build', '--via', build.via);
    await laptop.startPane('local-holder', QUESTIONER, '--lock', 'database');
    await laptop.startPane('remote-holder', QUESTIONER, '--host', 'build', '--lock', 'build:port:8000');
    await laptop.runOrThrow('wait', 'local-holder', 'build:remote-holder');
    for (const id of ['mixed', 'upgraded']) await build.runOrThrow('task', 'add', `the ${id} task`, '--id', id);
    for (const fan of ['old', 'cleaned']) await startFan(hosts, fan);
    await laptop.runOrThrow('clean', 'cleaned');

    await checkUpgrade(hosts, hosts[firstName], upgradeLocally);
    await checkPanesAndBoard(hosts, 'mixed');
    await checkFanWorkflow(hosts, 'old');
    for (const fan of ['mixed', 'spanning']) await startFan(hosts, fan);
    await checkFanWorkflow(hosts, 'mixed');
    // A host on 0.1.0 runs a check 10 times, and requests the same of other hosts.
    const { attempts } = await laptop.runJson('verify', 'spanning', '--jobs', '1', '--', 'test -e spanning-far.txt');
    expect(attempts).toMatchObject([
      { host: 'build', verdict: 'fixed', runs: 10 },
      { verdict: 'failing', runs: firstName === 'laptop' ? 1 : 10 },
    ]);
    await laptop.runOrThrow('compare', 'spanning');

    if (firstName === 'laptop') await checkUpgrade(hosts, build, () => upgradeThroughLink(hosts));
    else await checkUpgrade(hosts, laptop, upgradeLocally);
    await checkPanesAndBoard(hosts, 'upgraded');
    await checkFanWorkflow(hosts, 'spanning');
    await checkRestore(laptop, 'cleaned', 'first\n');
    for (const fan of ['old', 'cleaned', 'mixed', 'spanning'])
      await laptop.runOrThrow('clean', fan, '--forget', '--yes');
    expect(laptop.runGit('for-each-ref', '--format=%(refname)')).toBe('refs/heads/main\n');
    for (const host of [laptop, build])
      expect(listFilesRecursively(getStatePath(host)).filter((path) => path.includes('/damaged/'))).toEqual([]);
  },
);

test(
  'a host of release 0.1.0 gets the verdict suspect in place of needs_review',
  { timeout: 600_000 },
  async ({ skip }) => {
    skip(!hasReleaseCommit(), `commit ${RELEASE_COMMIT} is not in the git history`);
    const laptop = new TestHost();
    installBuild(laptop, await buildRelease());
    const build = TestHost.createWithProject({ editor: 'echo 2 > tests/input' }, { 'tests/input': '1\n' });
    await build.runOrThrow('fan', 'edit', '--name', 'f', '--agents', 'editor', '--wait');
    await laptop.runOrThrow('host', 'add', 'build', '--via', build.via);
    const { attempts } = await laptop.runJson('verify', 'build:f', '--repeat', '1', '--', 'true');
    expect(attempts).toMatchObject([{ verdict: 'suspect' }]);
    expect(await laptop.runJson('why', 'build:f/editor')).toMatchObject({ verdict: 'suspect' });
    expect(await build.runJson('why', 'f/editor')).toMatchObject({ verdict: 'needs_review' });
  },
);
