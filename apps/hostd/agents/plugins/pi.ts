// Runs inside Pi, as an extension. Pi reports its own state, so this adds the conversation, the channel and `fleet mcp`.
// In RPC mode, the daemon reads the conversation from stdout.
import { COMMAND_VARIABLE, NO_MCP_VARIABLE } from '../agent.ts';
import type { AgentChannel } from '../channel.ts';
import { selectModel } from '../model-selection.ts';
import { convertPiEvent, convertUsage, LIMIT_STATUS_KEY, type PiTurnState, SESSION_COMMAND } from '../pi-events.ts';
import type { PiEvent } from '../pi-records.ts';
import { FleetConnection } from './fleet-connection.ts';
import type { CommandContext, Context, Pi } from './pi-api.ts';
import { ExtensionDialogs } from './pi-dialogs.ts';

/**
 * Extensions get no retry event. But `agent_settled` follows a permanent failure immediately, and does not follow a
 * retried one.
 */
const RETRY_DETECTION_MS = 250;
const CONVERTED_EVENTS: PiEvent['type'][] = [
  'turn_start',
  'message_start',
  'message_update',
  'message_end',
  'tool_execution_start',
  'tool_execution_end',
  'agent_settled',
];

/** Pi loads this module again for each conversation, and invalidates the previous `Pi` and `Context`. */
interface ProcessState {
  connection?: FleetConnection;
  dialogs?: ExtensionDialogs;
  context?: Context;
  onCommandStarted?: (completion: Promise<void>) => void;
}
const globals = globalThis as Record<symbol, ProcessState | undefined>;
const processState = (globals[Symbol.for('fleet.pi')] ??= {});

function registerMcp(pi: Pi): void {
  const { [COMMAND_VARIABLE]: command, [NO_MCP_VARIABLE]: isOff } = process.env;
  if (!command || isOff || process.argv.includes('--no-mcp')) return;
  pi.registerMcpServer?.('fleet', { command, args: ['mcp'], exposure: 'direct' });
}

async function runSessionCommand(pi: Pi, args: string, context: CommandContext): Promise<void> {
  const [, action, target = ''] = /^(fork|switchSession|navigateTree) (.+)/s.exec(args) ?? [];
  if (!action) throw new Error('use `fleet conversation` to run this command');
  const draft = context.ui.getEditorText();
  const { cancelled } = await context[action as 'fork' | 'switchSession' | 'navigateTree'](target);
  if (cancelled) throw new Error('an extension cancelled the operation');
  // Pi takes the last entry of a session file as its position.
  if (action === 'navigateTree') pi.appendEntry('fleet-position');
  // Pi puts the selected prompt into the editor, where it would hold back `fleet send`.
  processState.context?.ui.setEditorText(draft);
}

function createOperations(pi: Pi, context: Context, dialogs: ExtensionDialogs): AgentChannel {
  const { sessionManager } = context;
  const sendCommand = (args: string): Promise<void> =>
    new Promise((resolve) => {
      processState.onCommandStarted = resolve;
      pi.sendUserMessage(`/${SESSION_COMMAND} ${args}`, { expandPromptTemplates: true });
    });
  return {
    answer: async (id, answer) => ({
      isAccepted: dialogs.answerDialog(id, answer),
      followUp: answer.type === 'deny' ? answer.reason : undefined,
    }),
    prompt: async (text) => pi.sendUserMessage(text, { deliverAs: 'followUp' }),
    steer: async (text) => pi.sendUserMessage(text, { deliverAs: 'steer' }),
    async interrupt() {
      context.abort();
      // An abort waits for open dialogs.
      dialogs.cancelAll();
    },
    compact: (instructions) =>
      new Promise((resolve, onError) =>
        context.compact({ customInstructions: instructions ?? undefined, onComplete: () => resolve(), onError }),
      ),
    async setModel(name) {
      if (!(await pi.setModel(selectModel(context.modelRegistry.getAvailable(), name))))
        throw new Error(`there is no API key for ${name}`);
    },
    setThinkingLevel: async (level) => pi.setThinkingLevel(level),
    getSession: async () => ({
      sessionId: sessionManager.getSessionId(),
      sessionFile: sessionManager.getSessionFile(),
      leafId: sessionManager.getLeafId(),
      model: context.model && { provider: context.model.provider, id: context.model.id },
      thinkingLevel: pi.getThinkingLevel(),
    }),
    forkSession: (entryId) => sendCommand(`fork ${entryId}`),
    switchSession: (path) => sendCommand(`switchSession ${path}`),
    navigateTree: (entryId) => sendCommand(`navigateTree ${entryId}`),
  };
}

/** Pi's error message has no headers, and only they identify some usage limits. */
function watchLimitHeaders(pi: Pi, onHeaders: (headers: Record<string, string>, context: Context) => void): void {
  pi.on('after_provider_response', ({ status, headers }, context) => {
    const entries = Object.entries(headers).filter(([name]) => /ratelimit|^x-codex-|^retry-after$/.test(name));
    if (status === 429) onHeaders(Object.fromEntries(entries), context);
  });
}

function reportConversation(pi: Pi, { sessionManager }: Context, connection: FleetConnection): void {
  const turn: PiTurnState = {};
  let entryCount = sessionManager.getEntries().length;
  let retryTimer: NodeJS.Timeout | undefined;
  // Compactions, branch summaries and subagents have usage outside any message.
  const reportNewEntries = (): void => {
    const entries = sessionManager.getEntries().slice(entryCount);
    entryCount += entries.length;
    for (const { type, id, summary, usage, model } of entries) {
      connection.post(...convertUsage(id, usage, model));
      if (type === 'compaction') connection.post({ type, id, text: summary });
    }
  };

  watchLimitHeaders(pi, (headers) => (turn.limitHeaders = headers));
  pi.on('session_compact', reportNewEntries);
  pi.on('session_tree', reportNewEntries);
  pi.on('ui_prompt_start', () => void (turn.hasPrompted = true));
  pi.on('agent_start', () => connection.post({ type: 'conversation', id: sessionManager.getSessionId() }));
  pi.on('agent_end', () => {
    const text = turn.failure;
    if (text) retryTimer = setTimeout(() => connection.post({ type: 'retry', text }), RETRY_DETECTION_MS);
  });
  pi.on('agent_settled', () => {
    clearTimeout(retryTimer);
    reportNewEntries();
  });
  for (const name of CONVERTED_EVENTS) {
    pi.on(name, (event, { model, signal }) => {
      turn.contextWindow = model?.contextWindow;
      turn.isAborted ||= signal?.aborted;
      connection.post(...convertPiEvent(turn, event));
    });
  }
  // Pi awaits these handlers, so the events arrive before it reports `done`, or exits.
  pi.on('agent_settled', () => connection.flush());
  pi.on('session_shutdown', () => {
    reportNewEntries();
    return connection.flush();
  });
}

export default function registerExtension(pi: Pi): void {
  registerMcp(pi);
  pi.registerCommand(SESSION_COMMAND, {
    description: 'Used by `fleet conversation`',
    handler(args, context) {
      const completion = runSessionCommand(pi, args, context);
      processState.onCommandStarted?.(completion);
      return completion;
    },
  });
  watchLimitHeaders(pi, (headers, { mode, ui }) => {
    if (mode === 'rpc') ui.setStatus(LIMIT_STATUS_KEY, JSON.stringify(headers));
  });
  let isReporting = false;
  pi.on('session_start', async ({ reason }, context) => {
    if (context.mode === 'rpc') return;
    const connection = (processState.connection ??= new FleetConnection({}));
    const dialogs = (processState.dialogs ??= new ExtensionDialogs((event) => connection.post(event)));
    processState.context = context;
    connection.operations = createOperations(pi, context, dialogs);
    dialogs.wrapInterface(context.ui);
    if (!isReporting) reportConversation(pi, context, connection);
    isReporting = true;
    if (reason === 'startup') return;
    connection.post({ type: 'conversation', id: context.sessionManager.getSessionId() });
    await connection.flush();
  });
}
