import { randomUUID } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { isWithin } from '../system/path-trace.ts';
import { readJson } from '../system/small-file.ts';
import { acpProtocol, createAcpState } from './acp.ts';
import type { Agent, ApprovalFlag, LaunchRequest, LaunchContext } from './agent.ts';
import { defineAgent, type ToolVariables } from './define-agent.ts';
import { findInheritedTrust, type TrustRule } from './directory-trust.ts';
import { GeminiAdapter } from './gemini-adapter.ts';
import {
  findGeminiConversation,
  getGeminiHome,
  prepareSessionLoad,
  protectFromCleanup,
  releaseChosenId,
} from './gemini-chats.ts';
import { planGeminiAnswer, findGeminiLimitMenuKey, isGeminiRestarting, readGeminiScreen } from './gemini-screen.ts';
import { readGeminiPromptBox } from './prompt-box.ts';
import { resolveRealPath } from './session-files.ts';

const TOOL_VARIABLES: ToolVariables = {
  marker: 'GEMINI_CLI',
  overrides: {
    GEMINI_CLI_NO_RELAUNCH: 'true',
    // It applies to the tool's own directory, not to the new pane's.
    GEMINI_CLI_TRUST_WORKSPACE: 'true',
    GIT_TERMINAL_PROMPT: '0',
    GIT_ASKPASS: '',
    SSH_ASKPASS: '',
    GH_PROMPT_DISABLED: '1',
    GCM_INTERACTIVE: 'never',
    DISPLAY: '',
    DBUS_SESSION_BUS_ADDRESS: '',
    PAGER: 'cat',
    GIT_PAGER: 'cat',
  },
  inTools: /^GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|(KEY|VALUE)_\d+)$/,
};

const createApprovalFlags = (mode: string): ApprovalFlag[] => [
  { args: ['--approval-mode', mode], conflictingFlags: ['-y', '--yolo'] },
];

export const gemini: Agent = defineAgent({
  name: 'gemini',
  install: 'npm install -g @google/gemini-cli',
  toolVariables: TOOL_VARIABLES,
  approval: { edits: createApprovalFlags('auto_edit'), all: createApprovalFlags('yolo') },
  async start(request, prompt) {
    const env = await buildTrustVariables(request);
    const sessionFlags = await createSessionFlags({ ...request, env: { ...request.env, ...env } });
    return { args: [...request.args, ...sessionFlags, `--prompt-interactive=${prompt}`], env };
  },
  async resume(request, startedAt, prompt) {
    const chat = await findGeminiConversation(request, startedAt, prompt);
    if (!chat) return undefined;
    const env = await buildTrustVariables(request);
    if (chat === 'empty') {
      const conversation = randomUUID();
      return { args: [...request.args, '--session-id', conversation], env, resumed: { conversation, isEmpty: true } };
    }
    const path = await protectFromCleanup(chat);
    // ACP has no message ids, so the messages of a headless run would be stored again.
    const transcript = request.evidence?.id === chat.id ? { path, offset: (await stat(path)).size } : undefined;
    return { args: [...request.args, '--resume', chat.id], env, resumed: { conversation: chat.id, transcript } };
  },
  headless: {
    ...acpProtocol,
    async launch(request, resume) {
      const chat = resume && (await findGeminiConversation(request, resume.startedAt, resume.prompt));
      const storedChat = chat === 'empty' ? undefined : chat;
      if (storedChat) await prepareSessionLoad(request, storedChat);
      return {
        args: [...request.args, '--acp'],
        env: { GEMINI_CLI_TRUST_WORKSPACE: 'true' },
        state: createAcpState(request, storedChat?.id),
        isTrusted: await isDirectoryTrusted(request),
        continuesConversation: chat !== undefined,
        resumed: { conversation: storedChat?.id, isEmpty: chat === 'empty' },
      };
    },
  },
  readScreen: readGeminiScreen,
  findLimitMenuKey: findGeminiLimitMenuKey,
  isRestarting: isGeminiRestarting,
  readPromptBox: readGeminiPromptBox,
  planAnswer: planGeminiAnswer,
  createAdapter: (context, startedAt, prompt, host) => new GeminiAdapter(context, startedAt, prompt, host),
  homeVariables: ['GEMINI_CLI_HOME'],
});

const TrustedDirectories = z.record(z.string(), z.enum(['TRUST_FOLDER', 'TRUST_PARENT', 'DO_NOT_TRUST']));

/** Gemini stores trust per directory, so a worktree inherits the user's decision for its repository. */
async function buildTrustVariables(context: LaunchContext): Promise<Environment> {
  const { env, worktree } = context;
  if (!worktree || 'GEMINI_CLI_TRUST_WORKSPACE' in env) return {};
  const trusted = await findInheritedTrust(context, await readTrustRules(env));
  return trusted === undefined ? {} : { GEMINI_CLI_TRUST_WORKSPACE: String(trusted) };
}

const TrustDisabled = z.object({ security: z.object({ folderTrust: z.object({ enabled: z.literal(false) }) }) });

async function isDirectoryTrusted(context: LaunchContext): Promise<boolean> {
  const { env } = context;
  const variable = { ...env, ...(await buildTrustVariables(context)) }.GEMINI_CLI_TRUST_WORKSPACE;
  if (variable !== undefined) return variable === 'true';
  if (await readJson(join(getGeminiHome(env), 'settings.json'), TrustDisabled)) return true;
  const cwd = await resolveRealPath(context.cwd);
  const longestFirst = (await readTrustRules(env)).sort((a, b) => b.path.length - a.path.length);
  return longestFirst.find(({ directory }) => isWithin(directory, cwd))?.trusted ?? false;
}

async function readTrustRules(env: Environment): Promise<TrustRule[]> {
  const file = env.GEMINI_CLI_TRUSTED_FOLDERS_PATH || join(getGeminiHome(env), 'trustedFolders.json');
  const rules = Object.entries((await readJson(file, TrustedDirectories)) ?? {}).map(async ([path, level]) => ({
    path,
    directory: await resolveRealPath(level === 'TRUST_PARENT' ? dirname(path) : path),
    trusted: level !== 'DO_NOT_TRUST',
  }));
  return Promise.all(rules);
}

const SignedInSettings = z.object({ security: z.object({ auth: z.object({ selectedType: z.string() }) }) });

/**
 * A chosen id distinguishes panes that share a directory. But Gemini restarts itself with the same flags after a trust
 * dialog or a sign-in, and would then exit because the id exists. So the id is passed only if neither is expected.
 */
async function createSessionFlags(request: LaunchRequest): Promise<string[]> {
  const { args, conversation, env } = request;
  if (args.some((arg) => /^(?:-r|--resume|--session-id|--session-file)(?:=|$)/.test(arg))) return [];
  const cwd = await resolveRealPath(request.cwd);
  const isTrustDecided =
    /^(?:true|false)$/.test(env.GEMINI_CLI_TRUST_WORKSPACE ?? '') ||
    (await readTrustRules(env)).some(({ directory }) => isWithin(directory, cwd));
  if (!isTrustDecided || !(await readJson(join(getGeminiHome(env), 'settings.json'), SignedInSettings))) return [];
  return (await releaseChosenId(request)) ? ['--session-id', conversation] : [];
}
