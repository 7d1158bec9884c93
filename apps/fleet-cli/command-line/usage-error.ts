import { findSimilarNames } from '#arbiter/suggestions';
import { FleetError } from '#protocol/errors';
import type { CommandSpec } from './command.ts';
import { findCommand, getCommandName } from './usage.ts';

/** Maps command names from tmux, docker, git and gh to the equivalent fleet command. */
const FOREIGN_ALIASES = new Map(
  Object.entries({
    ls: ['list', 'ps', 'list-sessions'],
    peek: ['log', 'logs', 'tail', 'capture-pane'],
    run: ['new', 'start', 'exec', 'new-session'],
    kill: ['stop', 'kill-session'],
    rm: ['remove', 'delete'],
    attach: ['a', 'open'],
    answer: ['approve', 'deny', 'reply'],
    keep: ['merge', 'apply'],
    '--version': ['version'],
  }).flatMap(([suggestions, typed]) => typed.map((word) => [word, suggestions] as const)),
);

/** `parents` are the words before `typed`, such as `host`. */
export function createUnknownCommandError(typed: string, parents: string[], specs: CommandSpec[]): FleetError {
  const prefix = parents.map((word) => `${word} `).join('');
  const names = specs.filter(({ isHidden }) => !isHidden).map(getCommandName);
  const words = names.filter((name) => name.startsWith(prefix)).map((name) => name.split(' ')[parents.length]!);
  const aliasTarget = FOREIGN_ALIASES.get(typed) ?? '';
  const similarNames = [...words, '--version'].includes(aliasTarget)
    ? [aliasTarget]
    : findSimilarNames(typed, words).slice(0, 2);
  // Finds subcommands typed without their parent, such as `restart` for `daemon restart`.
  const subcommandMatches =
    prefix || similarNames[0] === aliasTarget ? [] : names.filter((name) => name.endsWith(` ${typed}`));
  const suggestions = subcommandMatches.length > 0 ? subcommandMatches : similarNames.map((word) => prefix + word);
  const suggestionText =
    suggestions.length > 0 ? `Did you mean ${suggestions.map((name) => `\`fleet ${name}\``).join(' or ')}? ` : '';
  return new FleetError(
    'usage',
    `unknown command '${prefix}${typed}'`,
    `${suggestionText}\`fleet ${prefix}--help\` lists the commands.`,
  );
}

/** Converts commander's error message to a FleetError. `words` are the arguments, starting at the command name. */
export function createUsageError(commanderMessage: string, words: string[], specs: CommandSpec[]): FleetError {
  const [cause = '', suggestion] = commanderMessage.replace(/^error: /, '').split('\n');
  const typed = /^unknown command '(.*)'$/.exec(cause)?.[1];
  if (typed !== undefined) return createUnknownCommandError(typed, words[0] === typed ? [] : words.slice(0, 1), specs);
  const spec = findCommand(specs, words);
  const help = `See \`fleet ${spec ? `${getCommandName(spec)} ` : ''}--help\`.`;
  const takesText = /<(text|prompt|answer)|\[command/.test(spec?.usage ?? '');
  if (cause.startsWith('unknown option')) {
    const dashesHint = takesText ? ' Put `--` before a command or a text that has dashes.' : '';
    return new FleetError('usage', cause, `${suggestion?.slice(1, -1) ?? help}${dashesHint}`);
  }
  const example = spec?.examples?.[0]?.replace(/ +#.*/, '');
  const quotesHint = takesText && cause.startsWith('too many') ? 'Put a text of several words in quotes. ' : '';
  return new FleetError('usage', cause, `${quotesHint}${example ? `For example: \`${example}\`. ` : ''}${help}`);
}
