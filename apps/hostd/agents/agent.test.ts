import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { stringify as toToml } from 'smol-toml';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import type { Launch, LaunchRequest } from './agent.ts';
import { claude } from './claude.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';

const STARTED = Date.parse('2020-01-02T10:00:00Z');
const toTimestamp = (seconds: number) => new Date(STARTED + seconds * 1000).toISOString();

const CLAUDE_MCP = [
  '--mcp-config',
  '{"mcpServers":{"fleet":{"command":"/my tools/fleet","args":["mcp"],"alwaysLoad":true}}}',
  '--allowedTools',
  'mcp__fleet',
];
const CODEX_MCP = ['-c', expect.stringContaining('mcp_servers.fleet={command="/my tools/fleet",args=["mcp"]')];
const HOOKS = [
  '--settings',
  expect.stringContaining(`{"type":"command","command":"'/my tools/fleet' hook","async":true}`),
];

let home: string;
let pane: LaunchRequest;
let attempt: LaunchRequest;

beforeEach(() => {
  home = realpathSync(mkdtempSync(join(tmpdir(), 'fleet-agents-')));
  pane = {
    cwd: join(home, 'app'),
    env: { HOME: home },
    args: ['--model', 'm'],
    conversation: 'chosen',
    fleetCommand: '/my tools/fleet',
  };
  attempt = {
    ...pane,
    cwd: join(home, 'trees/new/src'),
    worktree: { path: join(home, 'trees/new'), origin: join(home, 'app/src'), siblings: join(home, 'trees') },
  };
});
afterEach(() => rmSync(home, { recursive: true }));

function writeHomeFile(path: string, text: string) {
  mkdirSync(dirname(join(home, path)), { recursive: true });
  writeFileSync(join(home, path), text);
}
const toJsonLines = (...records: unknown[]) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
const toHomePaths = (entries: Record<string, string>) =>
  Object.entries(entries).map(([path, value]) => [join(home, path), value]);

describe.each([claude, codex, gemini])('$name', (agent) => {
  test.each(['!rm -rf .', ' \n!ls', '/help', '\t/quit now', 'doctor', 'setup-token', 'exit\n', ':wq!'])(
    'treats %j as a command',
    (prompt) => expect(agent.isCommand(prompt)).toBe(true),
  );

  test.each(['Task: !ls', 'Task: doctor', 'fix it!', 'review this', '-x', '# plan', '修复测试'])(
    'treats %j as text',
    (prompt) => expect(agent.isCommand(prompt)).toBe(false),
  );

  test("keeps the user's own variables", () => {
    const env = {
      PAGER: 'cat',
      NO_COLOR: '1',
      GIT_EDITOR: 'true',
      GIT_CONFIG_GLOBAL: '/g',
      GEMINI_CLI_TRUST_WORKSPACE: 'true',
    };
    expect(agent.findLeakedVariables(env)).toEqual([]);
  });

  test('has nothing to resume in a new home', async () => {
    expect(await agent.resume(pane, STARTED)).toBeUndefined();
  });
});

test.each([
  [claude, { CLAUDECODE: '1', CLAUDE_PID: '7', CLAUDE_CODE_CHILD_SESSION: '1', GIT_EDITOR: 'true' }],
  [codex, { CODEX_THREAD_ID: 't', CODEX_MANAGED_BY_NPM: '1', NO_COLOR: '1', GIT_PAGER: 'cat' }],
  [gemini, { GEMINI_CLI: '1', GEMINI_CLI_TRUST_WORKSPACE: 'true', GIT_CONFIG_KEY_0: 'core.pager', GIT_ASKPASS: '' }],
])('drops the variables that an agent set for its tools, and keeps its settings (%#)', (agent, leaked) => {
  const kept = { CLAUDE_CODE_USE_BEDROCK: '1', CODEX_HOME: '/c', GEMINI_CLI_HOME: '/g', PAGER: 'less' };
  expect(agent.findLeakedVariables({ ...leaked, ...kept })).toEqual(Object.keys(leaked));
});

test.each([
  [claude, ['--model', 'm', ...CLAUDE_MCP, ...HOOKS, '--session-id', 'chosen', '--', '-a\nb']],
  [codex, ['--cd', expect.any(String), '--model', 'm', '--', '-a\nb']],
  [gemini, ['--model', 'm', '--prompt-interactive=-a\nb']],
])('passes the prompt where it cannot be a flag (%#)', async (agent, args) => {
  expect((await agent.start(pane, '-a\nb')).args).toEqual(args);
});

test.each([
  [claude, { args: ['--strict-mcp-config'] }],
  [claude, { env: { FLEET_NO_MCP: '1' } }],
  [codex, { env: { FLEET_NO_MCP: '1' } }],
])('adds no MCP server if the user disabled it (%#)', async (agent, overrides) => {
  expect(JSON.stringify(await agent.start({ ...pane, ...overrides }, 'go'))).not.toMatch(/mcpServers|mcp_/);
});

const readProxyOptions = ({ wrapper }: Launch) => JSON.parse(wrapper!.at(-1)!);

test('codex passes permissions to its app server, and display settings to its TUI', async () => {
  const launch = await codex.start({ ...pane, args: ['-s', 'read-only', '-c', 'tui.a=1', '-c', 'b=2'] }, 'go');
  expect(launch.args).toEqual(['--cd', pane.cwd, '--config', 'tui.a=1', '--', 'go']);
  const settings = ['tui.a=1', 'b=2', 'sandbox_mode="read-only"'].flatMap((setting) => ['--config', setting]);
  expect(readProxyOptions(launch)).toEqual({
    serverArgs: ['app-server', ...CODEX_MCP, ...settings],
    threadParams: { sandbox: 'read-only' },
  });
});

test.each([
  [
    ['--profile', 'work'],
    ['--profile', 'work'],
  ],
  [['--no-daemon'], []],
])('codex keeps its built-in server with %j', async (args, passedArgs) => {
  expect(await codex.start({ ...pane, args }, 'go')).toEqual({
    args: ['--no-daemon', ...CODEX_MCP, ...passedArgs, '--', 'go'],
  });
});

test.each([[['--settings', 'mine.json']], [['--settings={}']]])("claude keeps the user's own %j", async (args) => {
  expect((await claude.start({ ...pane, args }, 'go')).args).toEqual([
    ...args,
    ...CLAUDE_MCP,
    '--session-id',
    'chosen',
    '--',
    'go',
  ]);
});

describe('trust in a new worktree', () => {
  test.each<[string, Record<string, string>, boolean]>([
    ['the checkout is trusted', { app: 'trusted' }, true],
    ['an earlier worktree is trusted', { 'trees/old': 'trusted' }, true],
    ['the checkout is distrusted', { app: 'untrusted', 'trees/old': 'trusted' }, false],
    ['only other folders are trusted', { '.': 'trusted', 'trees-2/old': 'trusted' }, false],
  ])('codex, when %s', async (_, levels, isInherited) => {
    const projects = Object.fromEntries(toHomePaths(levels).map(([path, level]) => [path, { trust_level: level }]));
    writeHomeFile('.codex/config.toml', toToml({ projects }));
    const flags = isInherited ? ['-c', `projects={"${home}/trees/new"={trust_level="trusted"}}`] : [];
    const { serverArgs } = readProxyOptions(await codex.start(attempt, 'go'));
    expect(serverArgs).toEqual(['app-server', ...flags, ...CODEX_MCP, '--config', 'model="m"']);
  });

  test.each<[string, Record<string, string>, string | undefined]>([
    ['the checkout is trusted', { app: 'TRUST_FOLDER' }, 'true'],
    ['the parent of a neighbour is trusted', { 'app/docs': 'TRUST_PARENT' }, 'true'],
    ['an earlier worktree is trusted', { 'trees/old/src': 'TRUST_FOLDER' }, 'true'],
    ['an earlier worktree is distrusted', { 'trees/old': 'DO_NOT_TRUST' }, 'false'],
    [
      'a longer rule distrusts the checkout',
      { '.': 'TRUST_FOLDER', app: 'DO_NOT_TRUST', 'trees/old': 'TRUST_FOLDER' },
      'false',
    ],
    ['the worktree itself is distrusted', { app: 'TRUST_FOLDER', 'trees/new': 'DO_NOT_TRUST' }, undefined],
    ['only other folders are trusted', { ap: 'TRUST_FOLDER', 'trees-2/old': 'TRUST_FOLDER' }, undefined],
    ['its file is not understood', { app: 'MAYBE' }, undefined],
  ])('gemini, when %s', async (_, rules, value) => {
    writeHomeFile('.gemini/trustedFolders.json', JSON.stringify(Object.fromEntries(toHomePaths(rules))));
    expect((await gemini.start(attempt, 'go')).env?.GEMINI_CLI_TRUST_WORKSPACE).toBe(value);
  });

  test("gemini resolves symbolic links, and the user's own variable takes precedence", async () => {
    writeHomeFile('app/src/index.ts', '');
    symlinkSync(join(home, 'app'), join(home, 'link'));
    writeHomeFile('.gemini/trustedFolders.json', JSON.stringify({ [join(home, 'link')]: 'TRUST_FOLDER' }));
    expect((await gemini.start(attempt, 'go')).env).toEqual({ GEMINI_CLI_TRUST_WORKSPACE: 'true' });
    const env = { HOME: home, GEMINI_CLI_TRUST_WORKSPACE: 'false' };
    expect((await gemini.start({ ...attempt, env }, 'go')).env).toEqual({});
  });
});

describe('resuming', () => {
  test('claude needs a transcript with a message in it', async () => {
    const request = { ...pane, env: { HOME: home, CLAUDE_CONFIG_DIR: join(home, 'config') } };
    writeHomeFile('config/projects/-app/chosen.jsonl', toJsonLines({ type: 'mode' }));
    expect(await claude.resume(request, STARTED)).toBeUndefined();
    writeHomeFile('config/projects/-app/chosen.jsonl', `{"torn\n${toJsonLines({ type: 'user' })}`);
    expect(await claude.resume(request, STARTED)).toEqual({
      args: ['--model', 'm', ...CLAUDE_MCP, ...HOOKS, '--resume', 'chosen'],
    });
  });

  test("claude follows /clear through several runs, and ignores another pane's conversation", async () => {
    const startedAs = { chosen: 'chosen', cleared: 'chosen', 'cleared-again': 'cleared', other: 'other' };
    for (const [second, [id, origin]] of Object.entries(startedAs).entries()) {
      writeHomeFile(`.claude/projects/-app/${id}.jsonl`, toJsonLines({ type: 'user' }, { session_id: origin }));
      utimesSync(join(home, `.claude/projects/-app/${id}.jsonl`), second, second);
    }
    expect((await claude.resume(pane, STARTED))?.args.at(-1)).toBe('cleared-again');
  });

  test('codex distinguishes panes by directory, start time and prompt', async () => {
    const writeRollout = (id: string, second: number, text: string, meta = {}) =>
      writeHomeFile(
        `elsewhere/sessions/2020/01/02/rollout-${id}.jsonl`,
        toJsonLines(
          {
            type: 'session_meta',
            payload: { id, cwd: pane.cwd, timestamp: toTimestamp(second), source: 'cli', ...meta },
          },
          { type: 'response_item', payload: { role: 'user', content: [{ text }] } },
        ),
      );
    writeRollout('earlier', -5, 'one');
    writeRollout('other-directory', 1, 'one', { cwd: home });
    writeRollout('subagent', 1, 'one', { source: { subagent: 'review' } });
    writeRollout('first', 2, 'one');
    writeRollout('another', 3, 'two', { source: 'vscode' });
    const request = { ...pane, env: { HOME: home, CODEX_HOME: join(home, 'elsewhere') } };

    expect(await codex.resume(request, STARTED, 'one')).toMatchObject({
      args: ['resume', '--cd', pane.cwd, '--model', 'm', '--', 'first'],
    });
    expect((await codex.resume(request, STARTED + 2500))?.args.at(-1)).toBe('another');
    expect((await codex.resume(request, STARTED, 'two\n'))?.args.at(-1)).toBe('another');
    expect(await codex.resume(request, STARTED, 'never stored')).toBeUndefined();
  });

  function writeGeminiChat(id: string, text: string, ...seconds: number[]) {
    writeHomeFile('.gemini/tmp/app/.project_root', pane.cwd);
    const messages = seconds.map((second) => ({ type: 'user', timestamp: toTimestamp(second), content: [{ text }] }));
    writeHomeFile(
      `.gemini/tmp/app/chats/session-${id}.jsonl`,
      toJsonLines({ sessionId: id, startTime: toTimestamp(seconds[0]!) }, ...messages),
    );
  }

  test('gemini skips the conversation that a restart abandoned', async () => {
    writeGeminiChat('abandoned', 'one', 1);
    writeGeminiChat('restarted', 'one', 9);
    writeGeminiChat('another', 'two', 20);
    expect((await gemini.resume(pane, STARTED, 'one'))?.args).toEqual(['--model', 'm', '--resume', 'restarted']);
  });

  test("gemini follows its own /clear, and not another pane's", async () => {
    writeGeminiChat('first', 'one', 1);
    writeGeminiChat('other', 'two', 2);
    writeGeminiChat('ours-cleared', 'three', 11);
    writeGeminiChat('other-cleared', 'four', 21);
    const cleared = (sessionId: string, second: number, message: string) => [
      { sessionId, message: '/clear', timestamp: toTimestamp(second) },
      { sessionId, message, timestamp: toTimestamp(second + 1) },
    ];
    const history = [...cleared('first', 10, 'three'), ...cleared('other', 20, 'four')];
    writeHomeFile('.gemini/tmp/app/logs.json', JSON.stringify(history));
    expect((await gemini.resume(pane, STARTED, 'one'))?.args.at(-1)).toBe('ours-cleared');
  });

  test('gemini distinguishes panes that ran concurrently', async () => {
    writeGeminiChat('first', 'one', 1, 30);
    writeGeminiChat('second', 'one', 9, 20);
    expect((await gemini.resume(pane, STARTED, 'one'))?.args.at(-1)).toBe('first');
    expect((await gemini.resume(pane, STARTED + 8000, 'one'))?.args.at(-1)).toBe('second');
    expect(await gemini.resume({ ...pane, cwd: home }, STARTED, 'one')).toBeUndefined();
  });
});
