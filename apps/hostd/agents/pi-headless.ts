import { z } from 'zod';
import { tryParseJson } from '../system/small-file.ts';
import { sessionStateSchema } from './channel.ts';
import type { HeadlessProtocol, ProtocolContext } from './headless-protocol.ts';
import { selectModel } from './model-selection.ts';
import {
  convertDialog,
  convertPiEvent,
  convertUsage,
  getDialogResult,
  LIMIT_STATUS_KEY,
  type PiTurnState,
  SESSION_COMMAND,
} from './pi-events.ts';
import {
  type PiDialog,
  piDialogSchema,
  piEventSchema,
  piModelSchema,
  type PiRpcRecord,
  piRpcRecordSchema,
} from './pi-records.ts';

/** The id of a command is one of these, or the number of the operation that waits for its response. */
const [HANDSHAKE_ID, PROMPT_ID] = ['handshake', 'prompt'];

const limitStatusSchema = z.object({
  statusKey: z.literal(LIMIT_STATUS_KEY),
  statusText: z.string().transform(tryParseJson).pipe(z.record(z.string(), z.string())),
});

export interface PiRpcState {
  turn: PiTurnState;
  isRunning: boolean;
  /** Pi closes a dialog at `expiresAt` without a record. */
  dialogs: (PiDialog & { expiresAt?: number })[];
  /** The model name of each pending `setModel`, by command id. */
  requestedModels: Record<string, string>;
  /** The error of fleet's extension command, whose response reports success regardless. */
  commandError?: string;
}

type Context = ProtocolContext<PiRpcState>;
type Response = Extract<PiRpcRecord, { type: 'response' }>;

export const createPiRpcState = (): PiRpcState => ({ turn: {}, isRunning: false, dialogs: [], requestedModels: {} });

/** Leaves the current operation pending until the response to `command`. Returns the command's id. */
function sendCommand(context: Context, command: { type: string; [field: string]: unknown }): string {
  const id = `${context.defer()}`;
  context.write({ id, ...command });
  return id;
}

function closeDialogs(context: Context, matches: (dialog: PiRpcState['dialogs'][number]) => boolean): void {
  const { state } = context;
  for (const { id } of state.dialogs.filter(matches)) {
    context.write({ type: 'extension_ui_response', id, cancelled: true });
    context.emit({ type: 'request_resolved', id, outcome: 'closed' });
  }
  state.dialogs = state.dialogs.filter((dialog) => !matches(dialog));
}

function closeExpiredDialogs(context: Context): void {
  closeDialogs(context, ({ expiresAt = Infinity }) => expiresAt <= context.now);
}

function onPromptResponse(context: Context, { error, data }: Response): void {
  if (error !== undefined) context.emit({ type: 'error', text: error });
  // An extension command starts no run, so no `agent_settled` follows.
  if (!context.state.isRunning && (error !== undefined || data?.disposition === 'handled'))
    context.emit({ type: 'turn_end', stop_reason: error === undefined ? 'end_turn' : 'error' });
}

function onOperationResponse(context: Context, { id, command, error, data }: Response): void {
  const { state } = context;
  const { commandError, requestedModels } = state;
  const modelName = requestedModels[id] ?? '';
  delete requestedModels[id];
  if (command === 'prompt') state.commandError = undefined;
  const failure =
    error ??
    (command === 'prompt' ? commandError : undefined) ??
    (data?.cancelled ? 'an extension cancelled the operation' : undefined);
  if (failure !== undefined) return context.reject(Number(id), failure);
  if (command === 'get_available_models') {
    try {
      const { provider, id: modelId } = selectModel(z.array(piModelSchema).catch([]).parse(data?.models), modelName);
      return context.write({ id, type: 'set_model', provider, modelId });
    } catch (modelError) {
      return context.reject(Number(id), (modelError as Error).message);
    }
  }
  // These commands change the conversation or the context window, which the response to `get_state` reports.
  if (['fork', 'switch_session', 'set_model'].includes(command)) return context.write({ id, type: 'get_state' });
  context.resolve(Number(id), command === 'get_state' ? sessionStateSchema.safeParse(data).data : undefined);
}

function onResponse(context: Context, response: Response): void {
  const { id, command, data, error } = response;
  const session = command === 'get_state' ? sessionStateSchema.safeParse(data).data : undefined;
  if (session) {
    context.state.turn.contextWindow = piModelSchema.safeParse(data?.model).data?.contextWindow;
    context.emit({ type: 'conversation', id: session.sessionId });
  }
  if (id === PROMPT_ID) onPromptResponse(context, response);
  else if (/^\d+$/.test(id)) onOperationResponse(context, response);
  else if (id !== HANDSHAKE_ID) return;
  else if (session) context.markReady();
  else context.fail(`did not report its conversation: ${error ?? 'the response to get_state is invalid'}`);
}

function onRpcRecord(context: Context, record: PiRpcRecord): void {
  const { state } = context;
  switch (record.type) {
    case 'response':
      return onResponse(context, record);
    case 'agent_start':
      state.isRunning = true;
      return context.emit({ type: 'state', state: 'working' });
    case 'auto_retry_start':
      return context.emit({ type: 'retry', text: record.errorMessage });
    case 'compaction_end': {
      const { result, errorMessage } = record;
      const id = context.createId();
      if (result) context.emit({ type: 'compaction', id, text: result.summary }, ...convertUsage(id, result.usage));
      else if (errorMessage) context.emit({ type: 'error', text: errorMessage });
      return;
    }
    case 'entry_appended':
      return context.emit(...convertUsage(record.entry.id, record.entry.usage, record.entry.model));
    case 'extension_error':
      if (record.extensionPath === `command:${SESSION_COMMAND}`) state.commandError = record.error;
      return context.emit({ type: 'error', text: `${record.extensionPath}: ${record.error}` });
    case 'extension_ui_request': {
      const text = record.message;
      if (record.notifyType === 'error') context.emit({ type: 'error', text });
      else context.emit({ type: 'agent_message', text, is_interim: true });
    }
  }
}

/** Pi's RPC mode. */
export const piProtocol: HeadlessProtocol<PiRpcState> = {
  start: (context) => context.write({ id: HANDSHAKE_ID, type: 'get_state' }),

  onRecord(context, record) {
    const { state, now } = context;
    closeExpiredDialogs(context);
    const event = piEventSchema.safeParse(record).data;
    if (event?.type === 'agent_settled') {
      state.isRunning = false;
      // The end of a turn closes its requests, so nobody could answer these.
      closeDialogs(context, () => true);
      // An extension may have replaced the conversation or the model.
      context.write({ id: 'refresh', type: 'get_state' });
    }
    if (event) return context.emit(...convertPiEvent(state.turn, event));
    const rpcRecord = piRpcRecordSchema.safeParse(record).data;
    if (rpcRecord) return onRpcRecord(context, rpcRecord);
    state.turn.limitHeaders = limitStatusSchema.safeParse(record).data?.statusText ?? state.turn.limitHeaders;
    const dialog = piDialogSchema.safeParse(record).data;
    if (!dialog) return;
    state.turn.hasPrompted = true;
    state.dialogs.push({ ...dialog, expiresAt: dialog.timeout ? now + dialog.timeout : undefined });
    context.emit(convertDialog(dialog));
  },

  operations: {
    prompt: (context, message) =>
      context.write({ id: PROMPT_ID, type: 'prompt', message, streamingBehavior: 'followUp' }),
    // Unlike the command `steer`, this does not stay queued if the run has just ended.
    steer: (context, message) => void sendCommand(context, { type: 'prompt', message, streamingBehavior: 'steer' }),
    answer(context, id, answer) {
      closeExpiredDialogs(context);
      const { state } = context;
      const dialog = state.dialogs.find((open) => open.id === id);
      if (!dialog) return { isAccepted: false };
      const result = getDialogResult(dialog, answer);
      const field = typeof result === 'boolean' ? 'confirmed' : 'value';
      context.write({
        type: 'extension_ui_response',
        id,
        ...(result === undefined ? { cancelled: true } : { [field]: result }),
      });
      state.dialogs = state.dialogs.filter((open) => open !== dialog);
      return { isAccepted: true, followUp: answer.type === 'deny' ? answer.reason : undefined };
    },
    interrupt(context) {
      context.state.turn.isAborted = context.state.isRunning;
      // `abort` would continue with queued messages, and it waits for open dialogs.
      context.write({ type: 'clear_queue' });
      context.write({ type: 'abort' });
      closeDialogs(context, () => true);
    },
    compact: (context, instructions) =>
      void sendCommand(context, { type: 'compact', customInstructions: instructions ?? undefined }),
    setModel(context, name) {
      context.state.requestedModels[sendCommand(context, { type: 'get_available_models' })] = name;
    },
    setThinkingLevel: (context, level) => void sendCommand(context, { type: 'set_thinking_level', level }),
    getSession: (context) => void sendCommand(context, { type: 'get_state' }),
    forkSession: (context, entryId) => void sendCommand(context, { type: 'fork', entryId }),
    switchSession: (context, sessionPath) => void sendCommand(context, { type: 'switch_session', sessionPath }),
    navigateTree: (context, entryId) =>
      void sendCommand(context, { type: 'prompt', message: `/${SESSION_COMMAND} navigateTree ${entryId}` }),
  },
};
