import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { getHomeDirectory } from '../system/environment.ts';
import { isWithin } from '../system/path-trace.ts';
import { readJson } from '../system/small-file.ts';
import {
  type Agent,
  type HeadlessAgent,
  type HeadlessLaunch,
  type Launch,
  type LaunchContext,
  type LaunchRequest,
  COMMAND_VARIABLE,
} from './agent.ts';
import { defineAgent, type ToolVariables } from './define-agent.ts';
import { findInheritedTrust, type TrustRule } from './directory-trust.ts';
import { createPiRpcState, piProtocol, type PiRpcState } from './pi-headless.ts';
import { planPiAnswer, readPiScreen } from './pi-screen.ts';
import { PluginAdapter } from './plugin-adapter.ts';
import { readPiPromptBox } from './prompt-box.ts';
import { looksLikeCommand } from './prompt-text.ts';
import { listDirectoryPaths, resolveRealPath } from './session-files.ts';

const EXTENSION = join(import.meta.dirname, 'fleet-pi.mjs');

const TOOL_VARIABLES: ToolVariables = {
  marker: 'PI_CODING_AGENT',
  // It can disable the status reports.
  always: /^PI_PROGRAM_STATUS$/,
  inTools: /^PI_(SESSION_(ID|FILE)|PROVIDER|MODEL|REASONING_LEVEL)$/,
  overrides: { AI_AGENT: 'pi' },
};

export const pi: Agent = defineAgent({
  name: 'pi',
  app: 'pi',
  install: 'npm install -g @earendil-works/pi-coding-agent',
  toolVariables: TOOL_VARIABLES,
  // An argument that starts with @ names a file, even after `--`.
  isCommand: (prompt) => prompt.startsWith('@') || looksLikeCommand(prompt),
  start: (request, prompt) => buildLaunch(request, ['--', prompt]),
  async resume(request) {
    const conversation = await findResumableConversation(request);
    return conversation === undefined ? undefined : buildLaunch({ ...request, conversation }, []);
  },
  headless: { ...piProtocol, launch: buildHeadlessLaunch } satisfies HeadlessAgent<PiRpcState>,
  readScreen: readPiScreen,
  readPromptBox: readPiPromptBox,
  planAnswer: planPiAnswer,
  createAdapter: (_context, _startedAt, _prompt, host) => new PluginAdapter(host),
});

/** The same `--session-id` creates a conversation and continues it. */
async function buildLaunch(request: LaunchRequest, rest: string[]): Promise<Launch> {
  const { args, conversation, fleetCommand } = request;
  const trustFlags = await buildTrustFlags(request);
  return {
    args: [...trustFlags, ...args, '--extension', EXTENSION, '--session-id', conversation, ...rest],
    env: { [COMMAND_VARIABLE]: fleetCommand },
  };
}

async function buildHeadlessLaunch(request: LaunchRequest, resume?: object): Promise<HeadlessLaunch<PiRpcState>> {
  const resumed = resume && (await findResumableConversation(request));
  const isTrusted = await isTrustDecided(request);
  const rest = ['--mode', 'rpc', ...(isTrusted ? [] : ['--approve'])];
  const launch = await buildLaunch({ ...request, conversation: resumed ?? request.conversation }, rest);
  return { ...launch, state: createPiRpcState(), isTrusted, continuesConversation: resumed !== undefined };
}

async function findResumableConversation(request: LaunchRequest): Promise<string | undefined> {
  const conversation = request.evidence?.id ?? request.conversation;
  // Pi stores a conversation only with its first reply, so the one that `/new` began may have no file.
  return conversation !== request.conversation || (await hasSession(request)) ? conversation : undefined;
}

function getFlagValue(flag: string, args: string[]): string | undefined {
  return args.findLast((_, index) => args[index - 1] === flag);
}

function expandPath({ cwd, env }: LaunchContext, path: string): string {
  const expanded = path.replace(/^~(?=\/|$)/, () => getHomeDirectory(env));
  return resolve(cwd, expanded);
}

export function getAgentDirectory(request: LaunchContext & { args: string[] }): string {
  const { args, env } = request;
  return expandPath(request, getFlagValue('--agent-dir', args) || env.PI_CODING_AGENT_DIR || '~/.pi/agent');
}

const Decisions = z.record(z.string(), z.boolean().nullable());

async function readTrustRules(request: LaunchRequest): Promise<TrustRule[]> {
  const saved = await readJson(join(getAgentDirectory(request), 'trust.json'), Decisions);
  return Object.entries(saved ?? {}).flatMap(([path, trusted]) =>
    trusted === null ? [] : { path, directory: path, trusted },
  );
}

/** Pi stores trust per directory, so a worktree inherits the user's decision for its repository. */
async function buildTrustFlags(request: LaunchRequest): Promise<string[]> {
  if (!request.worktree) return [];
  const trusted = await findInheritedTrust(request, await readTrustRules(request));
  return trusted === undefined ? [] : [trusted ? '--approve' : '--no-approve'];
}

const TRUST_FLAGS = ['--approve', '-a', '--no-approve', '-na'];
const DefaultTrust = z.object({ defaultProjectTrust: z.enum(['always', 'never']) });

/** Whether Pi needs no trust decision of the user. In RPC mode it would not ask, and would skip the project's resources. */
async function isTrustDecided(request: LaunchRequest): Promise<boolean> {
  const directory = await resolveRealPath(request.cwd);
  return (
    !['.pi', '.agents/skills'].some((path) => existsSync(join(directory, path))) ||
    [...request.args, ...(await buildTrustFlags(request))].some((arg) => TRUST_FLAGS.includes(arg)) ||
    (await readTrustRules(request)).some((rule) => isWithin(rule.directory, directory)) ||
    (await readJson(join(getAgentDirectory(request), 'settings.json'), DefaultTrust)) !== undefined
  );
}

const Settings = z.object({ sessionDir: z.string() });

async function hasSession(request: LaunchRequest): Promise<boolean> {
  const { args, conversation, cwd, env } = request;
  const home = getAgentDirectory(request);
  const configured =
    getFlagValue('--session-dir', args) ||
    env.PI_CODING_AGENT_SESSION_DIR ||
    (await readJson(join(cwd, '.pi/settings.json'), Settings))?.sessionDir ||
    (await readJson(join(home, 'settings.json'), Settings))?.sessionDir;
  const directory = configured ? expandPath(request, configured) : join(home, 'sessions');
  const files = await listDirectoryPaths(directory, { recursive: !configured });
  return files.some((file) => file.endsWith(`_${conversation}.jsonl`));
}
