import type { z } from 'zod';
import { ACCESS_METHODS } from './access.ts';
import { ACTIVITY_METHODS } from './activity.ts';
import { BOARD_METHODS } from './board.ts';
import { CONVERSATION_METHODS } from './conversations.ts';
import { DAEMON_METHODS } from './daemon.ts';
import { FAN_METHODS } from './fans.ts';
import type { originSchema, paneRefSchema } from './fields.ts';
import { HOST_METHODS } from './hosts.ts';
import { INBOX_METHODS } from './inbox.ts';
import { CLEANUP_METHODS } from './cleanup.ts';
import { LINK_METHODS } from './links.ts';
import { REVIEW_METHODS } from './review.ts';
import { UPDATE_METHODS } from './update.ts';
import { VERIFICATION_METHODS } from './verification.ts';
import { PANE_METHODS } from './panes.ts';
import { PI_METHODS } from './pi.ts';
import { WEB_METHODS } from './web.ts';

// The CLI imports only types from this file; the daemon does the validation.

/**
 * Each method's `params` and `result`. A streaming method also has the messages that the callee `emits` and `accepts`.
 */
export const METHODS = {
  ...ACCESS_METHODS,
  ...ACTIVITY_METHODS,
  ...BOARD_METHODS,
  ...CONVERSATION_METHODS,
  ...DAEMON_METHODS,
  ...FAN_METHODS,
  ...HOST_METHODS,
  ...INBOX_METHODS,
  ...CLEANUP_METHODS,
  ...LINK_METHODS,
  ...REVIEW_METHODS,
  ...UPDATE_METHODS,
  ...VERIFICATION_METHODS,
  ...PANE_METHODS,
  ...PI_METHODS,
  ...WEB_METHODS,
};

type Methods = typeof METHODS;
export type MethodName = keyof Methods;
export type Params<Name extends MethodName> = z.input<Methods[Name]['params']>;
export type CheckedParams<Name extends MethodName> = z.output<Methods[Name]['params']>;
export type Result<Name extends MethodName> = z.output<Methods[Name]['result']>;
export type Emitted<Name extends MethodName> = Methods[Name] extends { emits: infer Schema } ? z.output<Schema> : never;
export type Origin = z.infer<typeof originSchema>;
export type PaneRef = z.infer<typeof paneRefSchema>;
