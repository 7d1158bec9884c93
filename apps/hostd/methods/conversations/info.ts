import type { ConversationOperation } from '#protocol/methods/conversations';
import type { AgentChannel } from '../../agents/channel.ts';
import { pi } from '../../agents/pi.ts';
import type { Pane } from '../../panes/pane.ts';
import { defineMethod } from '../../rpc/method.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { describeSession, THINKING_LEVELS } from './pi-sessions.ts';
import { findKeyDriver } from './control.ts';

function listOperations(pane: Pane): string[] {
  const hasOperation = (name: keyof AgentChannel): boolean => pane.isAlive && pane.channel?.[name] !== undefined;
  const keyAgent = pane.isAlive && findKeyDriver(pane) ? pane.agent : undefined;
  const support: Record<ConversationOperation, boolean> = {
    steer: hasOperation('steer') || keyAgent?.steersByKeys === true,
    interrupt: hasOperation('interrupt') || keyAgent !== undefined,
    compact: hasOperation('compact') || keyAgent?.slashCommands?.compact !== undefined,
    model: hasOperation('setModel') || keyAgent?.slashCommands?.model !== undefined,
    tree: hasOperation('getSession'),
    packages: pane.spec.program.agent === pi.name,
  };
  return Object.entries(support).flatMap(([operation, isSupported]) => (isSupported ? operation : []));
}

export const conversationInfoMethod = defineMethod({
  name: 'conversation.info',
  permission: 'read',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const session = pane.isAlive ? await pane.channel?.getSession?.().catch(() => undefined) : undefined;
    const respondingModel = pane.status.usage?.findLast(({ model }) => model)?.model;
    return {
      has_transcript: pane.spec.program.agent !== undefined,
      operations: listOperations(pane),
      model: (session && describeSession(session).model) ?? respondingModel ?? null,
      thinking_levels: session ? THINKING_LEVELS : [],
    };
  },
});
