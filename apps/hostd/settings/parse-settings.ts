import { parse, TomlError } from 'smol-toml';
import type { z } from 'zod';
import { FleetError } from '#protocol/errors';
import { listSettingKeys, type Settings, settingsSchema } from './schema.ts';

/**
 * Returns the first line of the statement that sets `path`. The TOML parser reports no positions, so each prefix of
 * `source` is parsed.
 */
function findLineNumber(source: string, path: readonly PropertyKey[]): number {
  const lines = source.split('\n');
  let statementStart = 1;
  for (let lineCount = 1; lineCount <= lines.length; lineCount++) {
    try {
      const table: unknown = parse(`${lines.slice(0, lineCount).join('\n')}\n`);
      const value = path.reduce((parent, key) => (parent as Record<PropertyKey, unknown> | undefined)?.[key], table);
      if (value !== undefined) break;
      statementStart = lineCount + 1;
    } catch {
      // The prefix ends inside a multi-line value.
    }
  }
  return statementStart;
}

function parseToml(source: string, file: string): unknown {
  try {
    return parse(source);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const cause = error.message.split('\n')[0]?.replace('Invalid TOML document: ', '');
    const key = /^\s*([\w.-]+)\s*=/.exec(source.split('\n')[error.line - 1] ?? '')?.[1];
    const message = `${file}:${error.line}: ${key ? `${key}: ` : ''}not valid TOML: ${cause}`;
    throw new FleetError('config', message, 'Correct that line. Text goes in quotes, as in name = "laptop".');
  }
}

export function parseSettings(source: string, file: string): Settings {
  return parseTable(source, file, settingsSchema, listSettingKeys);
}

/** An error names the file, the line and the key. */
export function parseTable<Table>(
  source: string,
  file: string,
  schema: z.ZodType<Table>,
  listKnownKeys: typeof listSettingKeys,
): Table {
  const { data, error } = schema.safeParse(parseToml(source, file));
  const issue = error?.issues[0];
  if (!issue) return data as Table;
  const isUnknown = issue.code === 'unrecognized_keys';
  const path = isUnknown ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
  const key = path
    .map((part) => (typeof part === 'number' ? `[${part}]` : `.${String(part)}`))
    .join('')
    .slice(1);
  throw new FleetError(
    'config',
    `${file}:${findLineNumber(source, path)}: ${key} ${isUnknown ? 'is not a setting' : issue.message}`,
    isUnknown
      ? `The settings there are ${listKnownKeys(issue.path).join(', ')}.`
      : 'Correct it, then run the command again.',
  );
}
