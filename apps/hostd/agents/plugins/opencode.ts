// Runs inside OpenCode, as a TUI plugin. With a server plugin, OpenCode would not start until its npm install of
// @opencode-ai/plugin had finished or failed.
import { setTimeout as delay } from 'node:timers/promises';
import type { AgentChannel, RequestAnswer } from '../channel.ts';
import { selectModel } from '../model-selection.ts';
import { FleetConnection } from './fleet-connection.ts';
import type { ApiResult, OpenCode, UserMessage } from './opencode-api.ts';
import { OpenCodeReporter, PERMISSION_REPLIES } from './opencode-reporter.ts';

/** A plugin receives no event when the user opens another session. */
const ROUTE_POLL_MS = 250;
/** OpenCode applies the server's events to its state in batches. */
const STATE_POLL_MS = 10;
const STATE_TIMEOUT_MS = 10_000;

async function requireSuccess(result: ApiResult): Promise<void> {
  const { error } = await result;
  if (error) throw new Error(error.data?.message ?? error.message ?? JSON.stringify(error));
}

function getPermissionReply(answer: RequestAnswer): 'once' | 'always' | 'reject' {
  if (answer.type === 'choice') return PERMISSION_REPLIES[answer.label as keyof typeof PERMISSION_REPLIES];
  return answer.type === 'approve' ? 'once' : 'reject';
}

function createOperations({ client, route, state }: OpenCode, reporter: OpenCodeReporter): AgentChannel {
  /** The server accepts one reply, and returns 404 for a later one. */
  async function sendAnswer(requestID: string, answer: RequestAnswer): Promise<boolean> {
    const request = reporter.openRequests.get(requestID);
    if (!request) return false;
    let result: ApiResult;
    if ('permission' in request) result = client.permission.reply({ requestID, reply: getPermissionReply(answer) });
    else if (answer.type === 'answers') result = client.question.reply({ requestID, answers: answer.answers });
    else result = client.question.reject({ requestID });
    if ((await result).response?.status === 404) return false;
    await requireSuccess(result);
    return true;
  }

  function getLastPrompt(sessionID = reporter.reportConversation()): UserMessage & { sessionID: string } {
    const message = state.session.messages(sessionID ?? '').findLast((each) => each.role === 'user');
    if (!sessionID || !message) throw new Error('the conversation has no prompt yet');
    return { role: 'user', sessionID, agent: message.agent, model: { ...message.model } };
  }

  return {
    answer: async (id, answer) => ({
      isAccepted: await sendAnswer(id, answer),
      followUp: answer.type === 'deny' ? answer.reason : undefined,
    }),
    // Only the prompt box knows the agent and the model that the user has selected. Without the space, a last word such
    // as `@path` opens a menu that prevents the submission.
    async prompt(text) {
      await requireSuccess(client.tui.appendPrompt({ text: `${text} ` }));
      await requireSuccess(client.tui.submitPrompt());
    },
    async steer(text) {
      const { sessionID, agent, model } = getLastPrompt([...reporter.busySessions].at(-1));
      const parts = [{ type: 'text' as const, text }];
      await requireSuccess(client.session.promptAsync({ sessionID, agent, model, variant: model.variant, parts }));
    },
    async interrupt() {
      const sessionIds = [...reporter.busySessions];
      reporter.markInterrupted();
      // After an abort, the TUI would keep showing their dialogs.
      await Promise.all([...reporter.openRequests.keys()].map((id) => sendAnswer(id, { type: 'deny' })));
      await Promise.all(sessionIds.map((sessionID) => requireSuccess(client.session.abort({ sessionID }))));
    },
    async compact(instructions) {
      if (instructions) throw new Error('opencode accepts no instructions for a compaction');
      const { sessionID, model } = getLastPrompt();
      await requireSuccess(
        client.session.summarize({ sessionID, providerID: model.providerID, modelID: model.modelID }),
      );
    },
    // A plugin cannot set the selection of the TUI. But when the TUI opens a session, it selects the model of the last
    // prompt. So this adds an empty prompt, which is not sent to the model, and opens the session again.
    async setModel(name) {
      const models = state.provider.flatMap(({ id: provider, models: byId }) =>
        Object.keys(byId).map((id) => ({ provider, id })),
      );
      const { provider: providerID, id: modelID } = selectModel(models, name);
      const { sessionID, agent } = getLastPrompt();
      if (reporter.busySessions.size > 0) throw new Error('opencode can change its model only between turns');
      await requireSuccess(
        client.session.prompt({ sessionID, agent, model: { providerID, modelID }, noReply: true, parts: [] }),
      );
      const isApplied = ({ model }: UserMessage): boolean =>
        model.providerID === providerID && model.modelID === modelID;
      for (const signal = AbortSignal.timeout(STATE_TIMEOUT_MS); !isApplied(getLastPrompt(sessionID));)
        await delay(STATE_POLL_MS, undefined, { signal });
      route.navigate('home');
      route.navigate('session', { sessionID });
    },
  };
}

async function tui(api: OpenCode): Promise<void> {
  const reporter = new OpenCodeReporter(api, (...events) => connection.post(...events));
  const connection: FleetConnection = new FleetConnection(createOperations(api, reporter));
  const { event, lifecycle } = api;
  setInterval(() => reporter.reportConversation(), ROUTE_POLL_MS).unref();
  lifecycle.onDispose(() => connection.flush());
  event.on('session.status', ({ properties }) => reporter.onStatus(properties));
  event.on('session.error', ({ properties }) => reporter.onError(properties));
  event.on('permission.asked', ({ properties }) => reporter.onRequestOpened(properties));
  event.on('question.asked', ({ properties }) => reporter.onRequestOpened(properties));
  event.on('permission.replied', ({ properties: { requestID, reply } }) =>
    reporter.onRequestResolved(requestID, reply === 'reject' ? 'denied' : 'approved'),
  );
  event.on('question.replied', ({ properties }) => reporter.onRequestResolved(properties.requestID, 'answered'));
  event.on('question.rejected', ({ properties }) => reporter.onRequestResolved(properties.requestID, 'denied'));
  event.on('message.part.updated', ({ properties }) => reporter.onPart(properties.part));
  event.on('message.part.delta', ({ properties }) => reporter.onDelta(properties));
}

export default { id: 'fleet', tui };
