import type { PaneStatus, StatusEvent } from '#arbiter/pane-status';
import type { AgentEvent } from '#protocol/conversation';
import type { Agent, ConversationEvidence } from '../agents/agent.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';

/** The part of a pane that its monitors use. */
export interface MonitoredPane {
  readonly spec: PaneSpec;
  readonly agent: Agent | undefined;
  readonly status: PaneStatus;
  readonly isAlive: boolean;
  readonly run: { pid: number } | undefined;
  getConversationEvidence(): ConversationEvidence;
  emitEvents(events: AgentEvent[], origin?: string): void;
  apply(event: StatusEvent): void;
}
