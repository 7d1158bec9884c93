import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, onTestFinished, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';

async function connectMcpClient(host: TestHost) {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new StdioClientTransport({ command: 'fleet', args: ['mcp'], env: host.env, cwd: host.cwd }));
  onTestFinished(() => client.close());
  const callTool = async (name: string, input: Record<string, unknown> = {}) => {
    const { content } = await client.callTool({ name, arguments: input });
    return JSON.parse((content as { text: string }[])[0]!.text);
  };
  return { client, call: callTool };
}

test('the tools operate on the task queue, and a lock is held until it is released or the server exits', async () => {
  const host = new TestHost();
  const { client, call: callTool } = await connectMcpClient(host);
  expect(await callTool('task_add', { text: 'write it', id: 'write' })).toMatchObject({ id: 'write' });
  expect(await callTool('task_claim')).toMatchObject({ id: 'write', task: 'write it' });
  expect(await callTool('task_claim')).toMatchObject({ error: { message: 'no task is ready' } });
  await callTool('task_block', { reason: 'CI', eta: '5m' });
  expect((await callTool('status')).blocked).toMatchObject([{ id: 'write', reason: 'CI' }]);
  await callTool('task_done', { result: 'out.md' });
  expect((await callTool('status')).completed).toMatchObject([{ result_path: join(host.cwd, 'out.md') }]);

  expect(await callTool('lock', { resources: ['port:80'] })).toEqual({ held: ['port:80'] });
  await callTool('lock', { resources: ['db'] });
  expect(await callTool('lock', { resources: ['db'], wait: true })).toMatchObject({ error: { code: 'deadlock' } });
  expect(await host.runFleet('lock', 'db', '--', 'true')).toMatchObject({ code: 1 });
  expect(await callTool('unlock', { resource: 'db' })).toEqual({ released: ['db'] });
  await host.runOrThrow('lock', 'db', '--', 'true');
  await client.close();
  await host.runOrThrow('lock', 'port:80', '--wait', '--', 'true');
});

test("in a pane, the tools have that pane's permissions", async () => {
  const host = new TestHost();
  await host.runOrThrow('task', 'add', 'mine', '--id', 'mine');
  await host.runOrThrow('task', 'claim');
  const calls = [
    ['task_done', { id: 'mine' }],
    ['task_add', { text: 'more', agent: 'claude' }],
    ['report', { state: 'working', message: 'through MCP' }],
  ].map(([name, input], id) => ({ id, method: 'tools/call', params: { name, arguments: input } }));
  const hello = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
  const requests = [{ id: 9, method: 'initialize', params: hello }, ...calls];
  host.writeFile('home/in', requests.map((each) => `${JSON.stringify({ jsonrpc: '2.0', ...each })}\n`).join(''));
  await host.startPane('agent', '(cat in; sleep 600) | fleet mcp | tee out');
  await host.waitForText('agent', /(?:"jsonrpc"[^]*){4}/);
  expect(await host.getPane('agent')).toMatchObject({ state: 'working', message: 'through MCP' });
  await expect.poll(() => readFileSync(join(host.home, 'out'), 'utf8').match(/denied/g)).toHaveLength(2);
});

test.each(['claude', 'codex', 'opencode', 'pi', 'gemini'])(
  'the real %s claims a task and acquires a lock',
  async (agent) => {
    const host = new TestHost();
    installRealAgents(host, await startTestModel(), [host.createRepository()]);
    if (agent === 'gemini') await host.exec('gemini mcp add --scope user --trust fleet fleet mcp'.split(' '));
    await host.runOrThrow('task', 'add', 'migrate the schema', '--id', 'schema');
    const prompt = 'Go. FLEET<<task_claim>> FLEET<<lock {"resources":["port:5432"]}>>';
    await host.runOrThrow('run', '--name', 'job', '--agent', agent, prompt);
    await host.runOrThrow('wait', 'job', '--until', 'done,blocked,error');
    // The first turn may end before the MCP server has connected.
    while ((await host.getPane('job')).state === 'done' && (await host.runJson('status')).next_steps.length > 0) {
      await host.runOrThrow('send', 'job', prompt);
      await host.runOrThrow('wait', 'job', '--until', 'done,blocked,error');
    }
    const { active_tasks, blocked } = await host.runJson('status');
    expect([...active_tasks, ...blocked]).toContainEqual(
      expect.objectContaining({ id: 'schema', pane: 'job', agent, locks: ['port:5432'] }),
    );
    await host.runOrThrow('kill', 'job');
    await host.waitForBoard(({ locks, alerts }) => locks.length === 0 && alerts.length === 1);
  },
);
