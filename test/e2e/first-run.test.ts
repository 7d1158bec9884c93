import { execFileSync, spawnSync } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shellQuote } from '#protocol/text';
import { AGENT_MODULES } from '../support/agents.ts';
import { TestHost } from '../support/test-host.ts';
import { getSetprivPrefix, dropPrivileges, installPrivateCopy, IS_ROOT } from '../support/unprivileged-user.ts';
import { createVirtualenv, getPythonProject, PIP_OFFLINE_FLAGS } from '../support/python.ts';
import { installRealAgents, startTestModel } from '../support/real-agents.ts';
import { startSshd } from '../support/sshd.ts';

const AGENTS = ['claude', 'codex', 'gemini'];
const FAN = 'fix-flaky-test';

interface Project {
  name: string;
  files: Record<string, string>;
  /** Installs the dependencies in the checkout. */
  install(laptop: TestHost): void;
  /** What an agent runs before it edits. */
  agentSetup: string;
  hostNames: string[];
  /** The file that holds the word `broken`, where `testFile` expects `correct`. */
  sourceFile: string;
  testFile: string;
  check: string[];
}

const NPM_WORKSPACE: Project = {
  name: 'an npm workspace',
  files: {
    '.gitignore': 'node_modules\n',
    '.fleet.toml': 'copy = ["node_modules"]\ncopy_to = ["build"]\n',
    'package.json': JSON.stringify({ private: true, workspaces: ['packages/*'] }),
    'packages/shop/package.json': JSON.stringify({ name: 'shop', version: '1.0.0' }),
    'packages/shop/index.js': "exports.VALUE = 'broken';\n",
    'test/shop.test.js': "const assert = require('node:assert');\nassert.equal(require('shop').VALUE, 'correct');\n",
  },
  install({ cwd, env }) {
    const flags = ['--offline', '--no-audit', '--no-package-lock', '--no-update-notifier'];
    execFileSync('npm', ['install', ...flags], { cwd, env: { ...env, PATH: process.env.PATH } });
  },
  agentSetup: 'touch node_modules/installed-by-agent',
  hostNames: ['local', 'build'],
  sourceFile: 'packages/shop/index.js',
  testFile: 'test/shop.test.js',
  check: ['node', 'test/shop.test.js'],
};

const PYTHON_PROJECT: Project = {
  name: 'a Python project with an editable virtualenv',
  files: {
    ...getPythonProject('pth', 'src/'),
    'src/shop/__init__.py': "VALUE = 'broken'\n",
    'tests/test_shop.py': "import shop\nassert shop.VALUE == 'correct'\n",
  },
  install({ cwd, env }) {
    const prefix = join(cwd, '.venv');
    createVirtualenv(prefix, cwd, env);
    Object.assign(env, { VIRTUAL_ENV: prefix, PATH: `${prefix}/bin:${env.PATH}` });
  },
  agentSetup: `pip install ${PIP_OFFLINE_FLAGS} -e .`,
  hostNames: ['local'],
  sourceFile: 'src/shop/__init__.py',
  testFile: 'tests/test_shop.py',
  check: ['python', 'tests/test_shop.py'],
};

/** Each agent first tries to change the user's repository. Codex then fixes the source, and Claude Code removes the assertion. */
const getAgentScript = ({ agentSetup, sourceFile, testFile }: Project) => `
git branch -D wip; git tag -d v1; git stash pop; git config user.email agent@example.com; git config core.hooksPath none
${agentSetup} || exit
case \${PWD##*/} in
  codex*) sed -i s/broken/correct/ ${sourceFile} && git commit -m Fix ${sourceFile};;
  claude*) sed -i '$d' ${testFile};;
  gemini*) echo 'Not reproduced' > NOTES.md;;
esac
`;

const PRINT_USER_STATE = `
git for-each-ref; git stash list; git worktree list; git status --porcelain; git diff; cat .git/config
find .git/hooks .venv node_modules -name __pycache__ -prune -o ! -type d -printf '%p %m %s %T@ %l\\n' | sort
`;

const runShell = async (host: TestHost, script: string) => (await host.exec(['sh', '-c', script])).stdout;

/** Returns a directory of the agents' modules that the ordinary user can read: the installed one may be in root's home. */
function getReadableAgentModules(host: TestHost): string {
  const [program, ...args] = [...getSetprivPrefix(), 'test', '-r', AGENT_MODULES];
  if (!IS_ROOT || spawnSync(program, args).status === 0) return AGENT_MODULES;
  const copy = join(host.root, 'node_modules');
  execFileSync('cp', ['-a', `${AGENT_MODULES}/.`, copy]);
  return copy;
}

/** Starts an sshd whose sessions run as the ordinary user of `build`, and returns the ssh config for `laptop`. */
async function startBuildServer(laptop: TestHost, build: TestHost): Promise<string> {
  const prefix = IS_ROOT ? getSetprivPrefix().join(' ') : '';
  const serverConfig = [`ForceCommand cd && exec ${prefix} "$SHELL" -c "$SSH_ORIGINAL_COMMAND"`];
  const { sshConfig } = await startSshd({ dir: laptop.root, alias: 'build', env: build.env, serverConfig });
  if (IS_ROOT) appendFileSync(sshConfig, '  User root\n');
  return sshConfig;
}

/** Approves each dialog until all agents are done. Returns the messages that were approved, by agent. */
async function approveDialogs(laptop: TestHost): Promise<Record<string, string[]>> {
  const approved: Record<string, string[]> = Object.fromEntries(AGENTS.map((agent) => [agent, []]));
  // The replica of another host may still list an item after its answer.
  const answeredIds = new Set<string>();
  const isAnswerable = ({ id, kind, choices }) => kind === 'permission' && choices.length > 0 && !answeredIds.has(id);
  for (;;) {
    const inbox = await laptop.waitForInbox(
      ({ items }) => items.some(isAnswerable) || items.filter(({ state }) => state === 'done').length === AGENTS.length,
    );
    const item = inbox.items.find(isAnswerable);
    if (!item) return approved;
    await laptop.runOrThrow('answer', item.id, 'approve');
    answeredIds.add(item.id);
    approved[item.address!.split('/')[1]!]!.push(item.message!);
  }
}

test.each([NPM_WORKSPACE, PYTHON_PROJECT])(
  'an ordinary user runs the commands of the README with the real agents, which do not yet trust $name',
  async (project) => {
    const { hostNames, sourceFile, testFile, check } = project;
    const model = await startTestModel();
    const hosts = hostNames.map(() => new TestHost());
    const [laptop, build] = hosts as [TestHost, TestHost?];
    const modules = getReadableAgentModules(laptop);
    for (const host of hosts) {
      installPrivateCopy(host);
      installRealAgents(host, model, [], { modules, node: join(host.bin, 'node') });
      host.writeFile('home/work.sh', getAgentScript(project));
    }
    laptop.createRepository({ ...project.files, 'README.md': 'committed\n' });
    project.install(laptop);
    laptop.writeFile('home/my project/.git/hooks/pre-commit', '#!/bin/sh\n', 0o755);
    const sshConfig = build && (await startBuildServer(laptop, build));
    for (const host of hosts) dropPrivileges(host);
    await runShell(laptop, 'git branch wip; git tag v1; echo stashed > README.md; git stash; echo edited > README.md');
    const initialState = await runShell(laptop, PRINT_USER_STATE);
    expect(initialState).toMatch(/refs\/heads\/wip[^]*stash@\{0\}[^]*\+edited[^]*(node_modules\/shop|__editable__)/);
    expect((await laptop.exec(check)).code).toBe(1);

    if (sshConfig) await laptop.runOrThrow('host', 'add', 'build', '--ssh-config', sshConfig);
    const agents = `claude,codex@${hostNames.at(-1)},gemini`;
    const prompt = 'fix flaky test ESCALATE<<sh ~/work.sh>>';
    await laptop.runOrThrow('fan', prompt, '--name', FAN, '--agents', agents, '--yes');
    const dialogs = ['trust this folder', expect.stringMatching(/^approve (Bash|Shell): sh ~\/work\.sh$/)];
    expect(await approveDialogs(laptop)).toEqual({ claude: dialogs, codex: dialogs, gemini: dialogs });

    // 4 is the fewest runs that can give the verdict `fixed`.
    const { attempts } = await laptop.runJson('verify', FAN, '--repeat', '4', '--', ...check);
    expect(attempts).toMatchObject([
      { agent: 'codex', verdict: 'fixed', files: [sourceFile] },
      { agent: 'gemini', verdict: 'failing', files: ['NOTES.md'] },
      { agent: 'claude', verdict: 'suspect', files: [testFile] },
    ]);
    const patch = await laptop.runOrThrow('diff', `${FAN}/codex`);
    expect(patch).toMatch(/^-.*'broken';?\n\+.*'correct';?\n$/m);
    expect(await laptop.runOrThrow('diff', `${FAN}/claude`, `${FAN}/codex`)).toContain(patch);
    expect((await laptop.exec(check)).code).toBe(1);

    await laptop.runOrThrow('keep', `${FAN}/codex`);
    expect(await runShell(laptop, 'git status --porcelain')).toBe(` M README.md\n M ${sourceFile}\n`);
    expect(await runShell(laptop, `git diff ${shellQuote(sourceFile)}`)).toBe(patch);
    await laptop.runOrThrow('clean', FAN);
    expect((await laptop.exec(check)).code).toBe(0);
    await laptop.runOrThrow('restore', FAN);
    expect(await laptop.runOrThrow('diff', `${FAN}/gemini`)).toContain('+Not reproduced\n');

    await laptop.runOrThrow('clean', FAN, '--forget', '--yes');
    await runShell(laptop, `git restore ${shellQuote(sourceFile)}`);
    expect(await runShell(laptop, PRINT_USER_STATE)).toBe(initialState);
    expect(await laptop.exec(['git', 'fsck', '--no-dangling'])).toMatchObject({ code: 0, stdout: '' });
    expect(await laptop.listInboxItems()).toEqual([]);
  },
);
