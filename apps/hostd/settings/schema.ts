import { z } from 'zod';
import { parseAgentSpecs } from '#arbiter/agent-spec';
import { isDottedName, isName } from '#arbiter/names';
import { LOCAL_HOST } from '#protocol/address';
import { tryParseDuration } from '#protocol/duration';
import { FleetError } from '#protocol/errors';
import { DEFAULT_HISTORY_LINES, MAX_HISTORY_LINES } from '#protocol/limits';

/** The names in agents/catalog.ts, which this layer may not import. A test compares the two lists. */
export const BUILT_IN_NAMES = ['claude', 'codex', 'gemini', 'opencode', 'pi'];

const stringSchema = z.string({ error: 'must be a string' });
const argumentSchema = stringSchema.refine((value) => !value.includes('\0'), 'must not contain a NUL character');
const createArgumentsSchema = (example: string): z.ZodArray<typeof argumentSchema> =>
  z.array(argumentSchema, { error: `must be a list of strings, such as ${example}` });
const TABLE_ERROR = { error: 'must be a table' };

const agentSchema = z.strictObject(
  {
    command: createArgumentsSchema('["my-agent", "{prompt}"]').min(1, 'must name a program').optional(),
    extends: z.enum(BUILT_IN_NAMES, { error: `must be one of ${BUILT_IN_NAMES.join(', ')}` }).optional(),
    args: createArgumentsSchema('["--model", "opus"]').optional(),
    protocol: z.literal('acp', { error: 'must be "acp"' }).optional(),
    approve_keys: stringSchema.optional(),
    deny_keys: stringSchema.optional(),
    screen_rules: z.boolean({ error: 'must be true or false' }).optional(),
  },
  TABLE_ERROR,
);

const agentsSchema = z.record(z.string(), agentSchema, TABLE_ERROR).superRefine((agents, context) => {
  for (const [name, agent] of Object.entries(agents)) {
    const addIssue = (message: string, ...keys: string[]): void =>
      context.addIssue({ code: 'custom', path: [name, ...keys], message });
    if (!isName(name)) addIssue('is not a valid name: use letters, digits, "-" and "_"');
    else if (agent.command && agent.extends) addIssue('cannot stand beside command: keep one of them', 'extends');
    else if (agent.command && agent.args) addIssue('is for an agent with extends: add these to command', 'args');
    else if (agent.protocol && !agent.command) addIssue('is for an agent with command', 'protocol');
    else if (!agent.command && !agent.extends && !BUILT_IN_NAMES.includes(name)) addIssue('needs command or extends');
  }
});

const alertsSchema = z.strictObject(
  {
    silent_after: stringSchema
      .refine(
        (value) => value === 'off' || (tryParseDuration(value) ?? 0) > 0,
        'must be a duration such as "10m", or "off"',
      )
      .default('10m'),
  },
  TABLE_ERROR,
);

const notifySchema = z.strictObject(
  {
    command: z
      .union([argumentSchema.min(1), z.array(argumentSchema).min(1)], {
        error: 'must be a shell command, or a list such as ["my-notifier"]',
      })
      .optional(),
  },
  TABLE_ERROR,
);

const enabledSchema = z.boolean({ error: 'must be true or false' }).default(true);
const sshKeysSchema = z.literal([true, false, 'unrestricted'], { error: 'must be true, false or "unrestricted"' });
const confinementSchema = z.strictObject(
  { enabled: enabledSchema, ssh_keys: sshKeysSchema.default(true) },
  TABLE_ERROR,
);

const dollarsSchema = z.number({ error: 'must be a number of US dollars per million tokens, such as 2.5' }).min(0);
const priceSchema = z.strictObject(
  {
    input: dollarsSchema,
    output: dollarsSchema,
    cached_input: dollarsSchema.optional(),
    cache_write: dollarsSchema.optional(),
  },
  TABLE_ERROR,
);

export const settingsSchema = z.strictObject({
  name: stringSchema
    .refine(
      (name) => isDottedName(name) && name !== LOCAL_HOST,
      'must be letters, digits, "-", "_" and ".", and not "local"',
    )
    .optional(),
  // The excluded keys send the same byte as Backspace, Tab, Enter or Escape.
  prefix: stringSchema
    .regex(/^C-[a-gk-ln-z\\\]^_]$|^C-Space$/, 'must be a control key such as "C-a", "C-]" or "C-Space"')
    .default('C-\\'),
  history_lines: z
    .int({ error: `must be a whole number from 0 to ${MAX_HISTORY_LINES}` })
    .min(0)
    .max(MAX_HISTORY_LINES)
    .default(DEFAULT_HISTORY_LINES),
  default_agents: z
    .array(stringSchema, { error: 'must be a list of agents, such as ["claude", "codex"]' })
    .min(1, 'must name an agent')
    .superRefine((entries, context) => {
      try {
        parseAgentSpecs(entries.join(','));
      } catch (error) {
        context.addIssue({ code: 'custom', message: `is not valid: ${FleetError.from(error).message}` });
      }
    })
    .optional(),
  max_agents: z.int({ error: 'must be a whole number from 1 up' }).min(1).optional(),
  alerts: alertsSchema.prefault({}),
  notify: notifySchema.prefault({}),
  confinement: confinementSchema.prefault({}),
  agents: agentsSchema.default({}),
  prices: z.record(z.string(), priceSchema, TABLE_ERROR).default({}),
});

export type Settings = z.infer<typeof settingsSchema>;

/** Returns the keys that are valid in the table at `path`. */
export function listSettingKeys(path: readonly PropertyKey[]): string[] {
  const tables = {
    agents: agentSchema,
    alerts: alertsSchema,
    notify: notifySchema,
    confinement: confinementSchema,
    prices: priceSchema,
  };
  return Object.keys((path.length === 0 ? settingsSchema : tables[path[0] as keyof typeof tables]).shape);
}
