import { z } from 'zod';
import { originParams, paneParams, textSchema } from './fields.ts';

/** `path` is null for a package that is configured, but not installed. */
const packageSchema = z.object({ source: z.string(), path: z.string().nullable() });

/** `title` is the first prompt. `modified` is in ISO 8601. */
const conversationSchema = z.object({ id: z.string(), title: z.string(), modified: z.string(), current: z.boolean() });

/** A prompt or a final reply. `active` marks the path from the root to the current position. */
const treeNodeSchema = z.object({
  id: z.string(),
  parent: z.string().nullable(),
  role: z.enum(['user', 'agent']),
  text: z.string(),
  active: z.boolean(),
});

const sessionFields = { conversation: z.string(), model: z.string().nullable(), thinking_level: z.string() };
const sessionSchema = z.object(sessionFields);

export type StoredConversation = z.infer<typeof conversationSchema>;
export type TreeNode = z.infer<typeof treeNodeSchema>;
export type AgentPackage = z.infer<typeof packageSchema>;

export const PI_METHODS = {
  'conversation.ls': {
    params: paneParams,
    /** `tree` is that of the current conversation, oldest first. */
    result: z.object({ ...sessionFields, conversations: z.array(conversationSchema), tree: z.array(treeNodeSchema) }),
  },
  'conversation.fork': { params: paneParams.extend({ entry: textSchema }), result: sessionSchema },
  'conversation.switch': { params: paneParams.extend({ target: textSchema }), result: sessionSchema },
  'conversation.thinking': { params: paneParams.extend({ level: textSchema }), result: sessionSchema },
  'conversation.export': {
    params: paneParams.extend(originParams.shape),
    result: z.object({ conversation: z.string(), html: z.string() }),
  },
  package: {
    params: originParams.extend({
      agent: textSchema,
      action: z.enum(['add', 'update', 'rm', 'ls']),
      source: textSchema.optional(),
    }),
    /** `packages` is the state after the action. `output` is what the agent printed for a change. */
    result: z.object({ host: z.string(), packages: z.array(packageSchema).max(4096), output: z.string() }),
  },
};
