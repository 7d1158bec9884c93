import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { TreeNode } from '#protocol/methods/pi';
import type { AgentChannel, SessionState } from '../../agents/channel.ts';
import { exportPiSession } from '../../agents/pi-cli.ts';
import { listPiConversations, readPiTree } from '../../agents/pi-sessions.ts';
import { resolveRealPath } from '../../agents/session-files.ts';
import type { Pane } from '../../panes/pane.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { createUnsupportedError, requireBetweenTurns } from './control.ts';

export const THINKING_LEVELS = ['off', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'];

type TreeChannel = Required<
  Pick<AgentChannel, 'getSession' | 'forkSession' | 'switchSession' | 'navigateTree' | 'setThinkingLevel'>
>;

/** An agent offers all of these operations, or none. */
function requireTreeChannel(pane: Pane, operation: string): TreeChannel {
  pane.requireAlive();
  const { channel } = pane;
  if (!channel?.getSession) throw createUnsupportedError(pane, operation);
  return channel as TreeChannel;
}

export function describeSession({ sessionId, model, thinkingLevel }: SessionState): Result<'conversation.fork'> {
  return {
    conversation: sessionId,
    model: model ? `${model.provider}/${model.id}` : null,
    thinking_level: thinkingLevel,
  };
}

async function readTree({ sessionFile, leafId }: SessionState): Promise<TreeNode[]> {
  return sessionFile ? readPiTree(sessionFile, leafId) : [];
}

async function listConversations(pane: Pane, { sessionFile }: SessionState): ReturnType<typeof listPiConversations> {
  return sessionFile ? listPiConversations(sessionFile, await resolveRealPath(pane.spec.cwd)) : [];
}

function createUnknownIdError({ spec: { name } }: Pane, kind: string, id: string): FleetError {
  return new FleetError(
    'not_found',
    `${name} has no ${kind} "${id}"`,
    `\`fleet conversation ls ${name}\` lists the ids.`,
  );
}

export const conversationLsMethod = defineMethod({
  name: 'conversation.ls',
  permission: 'read',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const session = await requireTreeChannel(pane, 'listing conversations').getSession();
    const conversations = (await listConversations(pane, session)).map(({ path: _path, ...rest }) => rest);
    return { ...describeSession(session), conversations, tree: await readTree(session) };
  },
});

export const forkMethod = defineMethod({
  name: 'conversation.fork',
  permission: 'send',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const { entry } = call.params;
    const channel = requireTreeChannel(pane, 'forking a conversation');
    // Pi's TUI exits after a fork at an invalid entry.
    const tree = await readTree(await channel.getSession());
    if (!tree.some(({ id, role }) => id === entry && role === 'user'))
      throw createUnknownIdError(pane, 'prompt', entry);
    requireBetweenTurns(pane);
    await channel.forkSession(entry);
    return describeSession(await channel.getSession());
  },
});

export const switchMethod = defineMethod({
  name: 'conversation.switch',
  permission: 'send',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const { target } = call.params;
    const channel = requireTreeChannel(pane, 'switching conversations');
    const session = await channel.getSession();
    const conversation = (await listConversations(pane, session)).find(({ id }) => id === target);
    if (!conversation && !(await readTree(session)).some(({ id }) => id === target))
      throw createUnknownIdError(pane, 'conversation or message', target);
    requireBetweenTurns(pane);
    await (conversation ? channel.switchSession(conversation.path) : channel.navigateTree(target));
    return describeSession(await channel.getSession());
  },
});

export const thinkingMethod = defineMethod({
  name: 'conversation.thinking',
  permission: 'send',
  locate: routeToPane,
  async handle(call) {
    const { level } = call.params;
    const channel = requireTreeChannel(call.getPane(), 'setting the thinking level');
    if (!THINKING_LEVELS.includes(level))
      throw new FleetError('usage', `unknown thinking level "${level}"`, `Use ${THINKING_LEVELS.join(', ')}.`);
    await channel.setThinkingLevel(level);
    return describeSession(await channel.getSession());
  },
});

export const exportMethod = defineMethod({
  name: 'conversation.export',
  // It runs Pi from the caller's PATH.
  permission: 'owner',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const { sessionId, sessionFile } = await requireTreeChannel(pane, 'exporting a conversation').getSession();
    if (!sessionFile)
      throw new FleetError(
        'not_found',
        `${pane.spec.name} does not store its conversation`,
        'Start Pi without --no-session.',
      );
    return { conversation: sessionId, html: await exportPiSession(sessionFile, await call.getOrigin()) };
  },
});
