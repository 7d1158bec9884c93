import type { CommandGroup, OptionSpec } from '../command-line/command.ts';
import { findCommand, GLOBAL_OPTIONS, parseUsage } from '../command-line/usage.ts';

export interface Candidate {
  word: string;
  description?: string | null;
}

/** What is valid at the cursor: one of `candidates`, or a value of the placeholder `kind`. */
type Position = { candidates: Candidate[] } | { kind: string; host: string | undefined; prefix: string };

const getPlaceholderKind = (placeholder: string): string => placeholder.replace(/[<>[\].]/g, '');
const getFlags = ({ flags }: OptionSpec): string[] => flags.split(/[ ,]+/).filter((part) => part.startsWith('-'));
const getValuePlaceholder = (option: OptionSpec | undefined): string | undefined =>
  /<.*>/.exec(option?.flags ?? '')?.[0];

function listCommandWords(groups: CommandGroup[], typed: string[]): Candidate[] {
  return groups.flatMap(({ commands, parents }) =>
    commands.flatMap((spec) => {
      const { words } = parseUsage(spec);
      const word = words[typed.length];
      if (spec.isHidden || !word || typed.some((each, index) => each !== words[index])) return [];
      return { word, description: words.length > typed.length + 1 ? parents?.[word] : spec.summary };
    }),
  );
}

/** The last of `words` is the one being typed. */
export function parsePosition(groups: CommandGroup[], words: string[]): Position {
  const current = words.at(-1) ?? '';
  const specs = groups.flatMap(({ commands }) => commands);
  const typed: string[] = [];
  const listOptions = (): OptionSpec[] => [...(findCommand(specs, typed)?.options ?? []), ...GLOBAL_OPTIONS];
  const findOption = (flag: string): OptionSpec | undefined =>
    listOptions().find((each) => getFlags(each).includes(flag));
  let host: string | undefined;
  let pendingFlag: string | undefined;
  for (const word of words.slice(0, -1)) {
    if (word === '--') return { kind: 'file', host, prefix: '' };
    if (pendingFlag === '--host') host = word;
    if (pendingFlag) pendingFlag = undefined;
    else if (word.startsWith('--host=')) host = word.slice('--host='.length);
    else if (word.startsWith('-') && word !== '-') pendingFlag = getValuePlaceholder(findOption(word)) && word;
    else if (word !== 'help' || typed.length > 0) typed.push(word);
  }

  const inlineFlag = /^(--[\w-]+)=/.exec(current);
  const placeholder = getValuePlaceholder(findOption(pendingFlag ?? inlineFlag?.[1] ?? ''));
  if (placeholder)
    return { kind: getPlaceholderKind(placeholder), host, prefix: pendingFlag ? '' : (inlineFlag?.[0] ?? '') };
  if (current.startsWith('-')) {
    const all = [...listOptions(), { flags: '--help', help: 'show the options and examples' }];
    return {
      candidates: all.flatMap((option) => getFlags(option).map((word) => ({ word, description: option.help }))),
    };
  }
  const subcommands = listCommandWords(groups, typed);
  const spec = findCommand(specs, typed);
  if (!spec || subcommands.length > 0) return { candidates: subcommands };
  const { words: name, args } = parseUsage(spec);
  const argument = args[typed.length - name.length] ?? args.find((each) => each.includes('...'));
  return argument ? { kind: getPlaceholderKind(argument), host, prefix: '' } : { candidates: [] };
}
