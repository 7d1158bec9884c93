import { existsSync } from 'node:fs';
import {
  type Agent,
  type ApprovalFlag,
  type HeadlessLaunch,
  type Launch,
  type LaunchRequest,
  NO_MCP_VARIABLE,
} from './agent.ts';
import { ClaudeAdapter } from './claude-adapter.ts';
import { findClaudeLimitMenuKey, planClaudeAnswer, readClaudeScreen } from './claude-screen.ts';
import {
  claudeProtocol,
  type ClaudeProtocolState,
  createProtocolState,
  STREAM_JSON_FLAGS,
  STREAM_JSON_VARIABLES,
} from './claude-protocol.ts';
import { buildHookSettings, isClaudeProjectTrusted } from './claude-settings.ts';
import { findLatestTranscript, getSessionId, findClaudeTranscript, readStoredCost } from './claude-transcript.ts';
import { defineAgent, type ToolVariables } from './define-agent.ts';
import { readClaudePromptBox } from './prompt-box.ts';
import { getModificationTime } from './session-files.ts';

const TOOL_VARIABLES: ToolVariables = {
  marker: 'CLAUDECODE',
  // The first disables transcripts, and therefore resuming. The second disables status reports.
  always: /^CLAUDE_CODE_(CHILD_SESSION|DISABLE_TERMINAL_TITLE)$/,
  inTools:
    /^(AI_AGENT|CLAUDE_(PID|EFFORT|CODE_(CHILD_NOTES_DIR|ENTRYPOINT|EXECPATH|SESSION_(ID|ATTENDED)|MESSAGING_\w+)))$/,
  overrides: { GIT_EDITOR: 'true', COREPACK_ENABLE_AUTO_PIN: '0', NoDefaultCurrentDirectoryInExePath: '1' },
};

/** If an organization's server list exists, Claude Code accepts no other MCP servers. */
const MANAGED_SERVERS = [
  '/etc/claude-code/managed-mcp.json',
  '/Library/Application Support/ClaudeCode/managed-mcp.json',
];

const createPermissionFlags = (mode: string): ApprovalFlag[] => [
  { args: ['--permission-mode', mode], conflictingFlags: ['--dangerously-skip-permissions'] },
];

/** Needs no inherited trust: it stores trust per repository, bare ones included, for all of its worktrees. */
export const claude: Agent = defineAgent({
  name: 'claude',
  app: 'claude-code',
  install: 'npm install -g @anthropic-ai/claude-code',
  toolVariables: TOOL_VARIABLES,
  approval: { edits: createPermissionFlags('acceptEdits'), all: createPermissionFlags('bypassPermissions') },
  start: (request, prompt) => buildLaunch(request, ['--session-id', request.conversation, '--', prompt]),
  async resume(request) {
    const transcript = await findLastTranscript(request);
    return transcript === undefined ? undefined : buildLaunch(request, ['--resume', getSessionId(transcript)]);
  },
  readScreen: readClaudeScreen,
  findLimitMenuKey: findClaudeLimitMenuKey,
  readPromptBox: readClaudePromptBox,
  planAnswer: planClaudeAnswer,
  createAdapter({ env, conversation, evidence: { transcript } = {} }, startedAt, _prompt, host) {
    const session = transcript && existsSync(transcript) ? getSessionId(transcript) : conversation;
    return new ClaudeAdapter(env, session, startedAt, host);
  },
  headless: { ...claudeProtocol, launch: launchHeadless },
  steersByKeys: true,
  // `/model` would also save the model as the default in the user's settings.
  slashCommands: { compact: '/compact', takesCompactInstructions: true },
  homeVariables: ['CLAUDE_CONFIG_DIR', 'CLAUDE_CODE_DISABLE_1M_CONTEXT'],
});

/** Only a hook reports a `/resume`, and only the files show a `/clear` that happened while no daemon ran. */
async function findLastTranscript({ env, conversation, evidence }: LaunchRequest): Promise<string | undefined> {
  let last: { path?: string; modifiedAt: number } = { modifiedAt: -1 };
  const headlessTranscript = evidence?.id ? await findClaudeTranscript(env, evidence.id) : undefined;
  for (const first of [evidence?.transcript, headlessTranscript, await findClaudeTranscript(env, conversation)]) {
    if (first === undefined || !existsSync(first)) continue;
    const path = await findLatestTranscript(first);
    const modifiedAt = await getModificationTime(path);
    if (modifiedAt > last.modifiedAt) last = { path, modifiedAt };
  }
  return last.path;
}

async function buildLaunch(request: LaunchRequest, sessionArgs: string[]): Promise<Launch> {
  const { args, env } = await buildHookSettings(request);
  return { args: [...request.args, ...buildMcpFlags(request), ...args, ...sessionArgs], env };
}

async function launchHeadless(request: LaunchRequest, resume?: object): Promise<HeadlessLaunch<ClaudeProtocolState>> {
  const transcript = resume && (await findLastTranscript(request));
  const sessionArgs = transcript ? ['--resume', getSessionId(transcript)] : ['--session-id', request.conversation];
  return {
    args: [...request.args, ...buildMcpFlags(request), ...STREAM_JSON_FLAGS, ...sessionArgs],
    env: STREAM_JSON_VARIABLES,
    state: createProtocolState(request.env, await readStoredCost(transcript)),
    isTrusted: await isClaudeProjectTrusted(request),
    continuesConversation: transcript !== undefined,
  };
}

/** The tools need no approval, because the pane's grants already limit them. */
function buildMcpFlags({ args, env, fleetCommand }: LaunchRequest): string[] {
  if (env[NO_MCP_VARIABLE] || args.includes('--strict-mcp-config') || MANAGED_SERVERS.some(existsSync)) return [];
  // Without `alwaysLoad` the model would have to search for the tools first.
  const servers = { mcpServers: { fleet: { command: fleetCommand, args: ['mcp'], alwaysLoad: true } } };
  return ['--mcp-config', JSON.stringify(servers), '--allowedTools', 'mcp__fleet'];
}
