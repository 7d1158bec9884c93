import { execFile } from 'node:child_process';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { programPolicy } from '../system/program-policy.ts';
import { type Agent, type LaunchRequest, COMMAND_VARIABLE, NO_MCP_VARIABLE } from './agent.ts';
import { defineAgent, findToolVariables, type ToolVariables } from './define-agent.ts';
import { planOpenCodeAnswer, readOpenCodeScreen } from './opencode-screen.ts';
import { PluginAdapter } from './plugin-adapter.ts';
import { readOpenCodePromptBox } from './prompt-box.ts';
import { isSamePrompt } from './prompt-text.ts';
import { resolveRealPath, selectConversation } from './session-files.ts';

/** Contains only the plugin entry. OpenCode merges it with the user's own tui.json files. */
const PLUGIN_SETTINGS = join(import.meta.dirname, 'fleet-opencode.json');

/** The query takes under a second. */
const QUERY_TIMEOUT_MS = 30_000;
/** Enough for hundreds of first prompts of the maximum size. */
const MAX_QUERY_BYTES = 64 * 1024 * 1024;

const TOOL_VARIABLES: ToolVariables = { marker: 'OPENCODE_PID', overrides: { OPENCODE: '1', AGENT: '1' } };

export const opencode: Agent = defineAgent({
  name: 'opencode',
  install: 'npm install -g opencode-ai',
  findLeakedVariables: (env) => [
    ...findToolVariables(env, TOOL_VARIABLES),
    ...(basename(env.OPENCODE_TUI_CONFIG ?? '') === basename(PLUGIN_SETTINGS) ? ['OPENCODE_TUI_CONFIG'] : []),
  ],
  // It edits without asking, unless its settings say otherwise.
  approval: { edits: [], all: [{ args: ['--auto'] }] },
  start: async (request, prompt) => ({ args: [...request.args, `--prompt=${prompt}`], env: buildVariables(request) }),
  async resume(request, startedAt, prompt) {
    if (request.evidence?.isEmpty)
      return { args: request.args, env: buildVariables(request), resumed: { isEmpty: true } };
    const id = request.evidence?.id ?? (await findConversation(request, startedAt, prompt));
    return id === undefined ? undefined : { args: [...request.args, '--session', id], env: buildVariables(request) };
  },
  readScreen: readOpenCodeScreen,
  readPromptBox: readOpenCodePromptBox,
  planAnswer: planOpenCodeAnswer,
  createAdapter: (_context, _startedAt, _prompt, host) => new PluginAdapter(host),
});

/** Each of OpenCode's two variables is kept if the user has set it. */
function buildVariables({ env, fleetCommand }: LaunchRequest): Environment {
  // The variable names only one file. Without the plugin, status comes from the screen only.
  const plugin = { OPENCODE_TUI_CONFIG: PLUGIN_SETTINGS, [COMMAND_VARIABLE]: fleetCommand };
  // OpenCode merges this with its configuration files.
  const config = JSON.stringify({ mcp: { fleet: { type: 'local', command: [fleetCommand, 'mcp'] } } });
  return {
    ...(!env.OPENCODE_TUI_CONFIG && plugin),
    ...(!env[NO_MCP_VARIABLE] && !env.OPENCODE_CONFIG_CONTENT && { OPENCODE_CONFIG_CONTENT: config }),
  };
}

const Conversations = z.array(z.object({ id: z.string(), directory: z.string(), prompt: z.string().nullable() }));

/** For a pane whose plugin reported no id: the conversation begun in its directory, with its prompt, in its first turn. */
async function findConversation(
  { cwd, env, evidence }: LaunchRequest,
  startedAt: number,
  prompt?: string,
): Promise<string | undefined> {
  const { firstTurnEndedAt = Date.now(), otherPanes = [] } = evidence ?? {};
  const query = `
    select id, directory, (select data ->> 'text' from part where session_id = session.id order by id limit 1) as prompt
    from session where parent_id is null and time_created between ${startedAt} and ${firstTurnEndedAt} order by time_created`;
  // Not run in the agent's directory, where the agent may have written settings and plugins.
  const confined = await programPolicy.confineCommand(['opencode', 'db', '--format', 'json', query], { cwd: '/', env });
  const [program = '', ...args] = confined.command;
  const options = { cwd: '/', env: confined.env, timeout: QUERY_TIMEOUT_MS, maxBuffer: MAX_QUERY_BYTES };
  const { stdout } = await promisify(execFile)(program, args, options);
  const directory = await resolveRealPath(cwd);
  const candidates = Conversations.parse(JSON.parse(stdout)).filter(
    (stored) =>
      stored.directory === directory &&
      stored.prompt !== null &&
      isSamePrompt(stored.prompt, prompt ?? stored.prompt) &&
      !otherPanes.some(({ id }) => id === stored.id),
  );
  const mayBeOtherPanes = otherPanes.some(({ isDuplicate, id }) => isDuplicate && id === undefined);
  return selectConversation(candidates, 'opencode --session', { mayBeOtherPanes })?.id;
}
