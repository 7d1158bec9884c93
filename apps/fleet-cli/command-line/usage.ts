import type { CommandSpec, OptionSpec } from './command.ts';

export const GLOBAL_OPTIONS: OptionSpec[] = [
  { flags: '--host <host>', help: 'act on this host; the same as HOST: before a name' },
  { flags: '--json', help: 'print JSON' },
];

/** Splits `host add <name> [destination]` into the words that name the command, and its arguments. */
export function parseUsage({ usage }: Pick<CommandSpec, 'usage'>): { words: string[]; args: string[] } {
  const parts = usage.split(' ');
  const isArgument = (part: string): boolean => /^[<[]/.test(part);
  return { words: parts.filter((part) => !isArgument(part)), args: parts.filter(isArgument) };
}

export const getCommandName = (spec: CommandSpec): string => parseUsage(spec).words.join(' ');

/** Returns the command with the longest name that is a prefix of `typed`. */
export function findCommand(specs: CommandSpec[], typed: string[]): CommandSpec | undefined {
  return specs
    .filter((spec) => parseUsage(spec).words.every((word, index) => word === typed[index]))
    .sort((a, b) => parseUsage(b).words.length - parseUsage(a).words.length)[0];
}
