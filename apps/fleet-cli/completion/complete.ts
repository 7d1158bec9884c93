import { sanitizeLine } from '#protocol/text';
import type { CommandGroup } from '../command-line/command.ts';
import type { LocalDaemonClient } from '../daemon/local-client.ts';
import { type Candidate, parsePosition } from './position.ts';
import { listValues } from './values.ts';

const SHELL_COMPLETED_KINDS: Record<string, string> = {
  file: 'FILES',
  path: 'FILES',
  paths: 'FILES',
  directory: 'FOLDERS',
};
const LIST_KINDS = ['agents', 'hosts', 'states'];
const MAX_DESCRIPTION_LENGTH = 70;
/** Bash inserts a candidate without quoting, and some candidates come from other hosts. */
const SHELL_SAFE_WORD = /^[\p{L}\p{N}_./:@,=-]+$/u;

async function findCandidates(
  groups: CommandGroup[],
  words: string[],
  daemon: LocalDaemonClient,
): Promise<Candidate[] | string> {
  const position = parsePosition(groups, words);
  if ('candidates' in position) return position.candidates;
  const { kind, host } = position;
  if (SHELL_COMPLETED_KINDS[kind]) return SHELL_COMPLETED_KINDS[kind];
  const current = words.at(-1) ?? '';
  const before = (LIST_KINDS.includes(kind) && /^.*,/.exec(current)?.[0]) || position.prefix;
  const running = (await daemon.connectIfRunning()) ? daemon : undefined;
  const values = await listValues({ kind, host, typed: current.slice(before.length) }, running);
  return values.map(({ word, description }) => ({ word: before + word, description }));
}

/** Returns the lines that the completion scripts parse. */
export async function listCompletions(
  groups: CommandGroup[],
  words: string[],
  daemon: LocalDaemonClient,
): Promise<string[]> {
  const found = await findCandidates(groups, words, daemon);
  if (typeof found === 'string') return [found];
  const matches = found.filter(({ word }) => word.startsWith(words.at(-1) ?? '') && SHELL_SAFE_WORD.test(word));
  return [...new Map(matches.map(({ word, description }) => [word, description]))].map(([word, description]) =>
    description ? `${word}\t${sanitizeLine(description).slice(0, MAX_DESCRIPTION_LENGTH)}` : word,
  );
}
