import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listFilesRecursively, waitForStoredText } from '../../support/files.ts';
import { TestHost } from '../../support/test-host.ts';
import { crashKeeper, isRunning, killSimultaneously, simulateReboot } from '../../support/processes.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';

test('after a reboot, each real agent of a fan continues its own conversation', async () => {
  const model = await startTestModel();
  const host = new TestHost();
  installRealAgents(host, model, [host.createRepository()]);
  const agents = ['claude', 'codex', 'gemini'];
  await host.runOrThrow('fan', 'begin', '--agents', agents.join(), '--name', 'job');
  await host.runOrThrow('wait', 'job', '--until', 'done');
  await host.runOrThrow('ack', ...agents.map((agent) => `job/${agent}`));
  await Promise.all(agents.map((agent) => host.runOrThrow('send', `job/${agent}`, `SAY<<secret-of-${agent}>>`)));
  await host.runOrThrow('wait', 'job', '--until', 'done');
  // An agent writes its transcript shortly after its response.
  for (const agent of agents) {
    const listTranscripts = () =>
      listFilesRecursively(join(host.home, `.${agent}`)).filter((path) => /\.jsonl?$/.test(path));
    await expect
      .poll(() => listTranscripts().some((path) => readFileSync(path, 'utf8').includes(`"secret-of-${agent}"`)))
      .toBe(true);
  }
  const before = await host.listPanes();
  expect(before.map(({ agent }) => agent)).toEqual(agents);
  await simulateReboot(host);

  expect((await host.listInboxItems()).map(({ kind }) => kind)).toEqual(agents.map(() => 'disconnected'));
  const { panes } = await host.runJson('resume', 'job');
  expect(panes.map(({ resumed }: { resumed: string }) => resumed)).toEqual(agents.map(() => 'continued'));
  expect((await host.listPanes()).map(({ cwd }) => cwd)).toEqual(before.map(({ cwd }) => cwd));
  for (const agent of agents) {
    // Sends Enter after the text is visible. An agent that is still starting would read both as one paste.
    await host.runOrThrow('send', `job/${agent}`, `again-${agent}`, '--no-enter');
    await expect.poll(() => host.runOrThrow('peek', `job/${agent}`)).toContain(`again-${agent}`);
    await host.runOrThrow('send', `job/${agent}`, '');
    const findModelRequest = () =>
      model.turns.map((body) => JSON.stringify(body)).find((text) => text.includes(`again-${agent}`));
    await expect.poll(findModelRequest).toBeDefined();
    expect([...new Set(findModelRequest()!.match(/secret-of-[a-z]+/g))]).toEqual([`secret-of-${agent}`]);
  }
});

test('concurrent resumes start one process, in the same directory and below the last screen', async () => {
  const host = new TestHost();
  await host.startPane('job', 'echo $$ >> starts; echo "run $(wc -l < starts)"; read');
  await waitForStoredText(host, 'job', 'run 1');
  await simulateReboot(host);
  host.cwd = host.root;
  const results = await Promise.all([1, 2, 3, 4].map(() => host.runJson('resume', 'job')));
  expect(results.filter(({ panes }) => panes[0].resumed !== 'already_running')).toHaveLength(1);
  await host.waitForText('job', 'run 2');
  expect(readFileSync(join(host.home, 'starts'), 'utf8')).toMatch(/^\d+\n\d+\n$/);
  expect((await host.getPane('job')).pid).toBe(results[0].panes[0].pid);
  expect((await host.readHistory('job')).filter((line) => line.startsWith('run'))).toEqual(['run 1', 'run 2']);
  expect(await host.listInboxItems()).toEqual([]);
});

test.each(['resume', 'kill', 'rm'])(
  '%s terminates a process that ignored SIGHUP when its terminal closed',
  async (command) => {
    const host = new TestHost();
    await host.startPane('nohup', 'trap "" HUP; echo ready; exec sleep 600');
    await host.waitForText('nohup', 'ready');
    const [orphanPid, { pid, keeper_pid }] = [(await host.getPane('nohup')).pid!, await host.getDaemonStatus()];
    await killSimultaneously(keeper_pid, pid);
    expect([(await host.getPane('nohup')).alive, isRunning(orphanPid)]).toEqual([false, true]);
    await host.runOrThrow(command, 'nohup');
    expect(isRunning(orphanPid)).toBe(false);
  },
);

test('resume does not kill a keeper that an orphan process of the pane has started', async () => {
  const host = new TestHost();
  const script = `trap "" HUP; echo ready; read; env -u FLEET_SOCKET fleet --json whoami > whoami; exec sleep 600`;
  await host.startPane('nohup', script, '--unconfined');
  await waitForStoredText(host, 'nohup', 'ready');
  await crashKeeper(host);
  await expect.poll(() => readFileSync(join(host.home, 'whoami'), 'utf8')).toContain('unknown');
  const daemon = await host.getDaemonStatus();
  await host.runOrThrow('resume', 'nohup');
  expect(await host.getDaemonStatus()).toEqual(daemon);
});

test("the environment is never written to disk, and resume uses the new caller's environment", async () => {
  const host = new TestHost();
  host.createRepository();
  host.configureScriptAgents({ worker: 'echo "key of ${#API_KEY}"; read line' });
  host.env.API_KEY = 'first-secret';
  await host.runOrThrow('fan', 'work', '--agents', 'worker', '--name', 'job');
  await waitForStoredText(host, 'job/worker', 'key of 12');
  await simulateReboot(host);
  host.env.API_KEY = 'the-second-secret';
  await host.runOrThrow('resume', 'job/worker');
  await waitForStoredText(host, 'job/worker', 'key of 17');
  await host.runOrThrow('daemon', 'stop', '--kill-panes');
  expect(listFilesRecursively(host.root).filter((path) => readFileSync(path, 'latin1').includes('-secret'))).toEqual(
    [],
  );
});
