import { describeKeep, listKeepWarnings } from '#client/fan-text';
import { EXIT, FleetError } from '#protocol/errors';
import type { Params, Result } from '#protocol/methods';
import { defineCommand, type OptionSpec } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatSanitizedLines, printNotice } from '../../output/print.ts';

export type SelectionOptions = Pick<Params<'keep'>, 'commits' | 'stale' | 'all' | 'acceptAmbiguous'> & {
  keepMine?: true;
  dropMine?: true;
};
type Options = SelectionOptions & Pick<Params<'keep'>, 'commit' | 'branch' | 'merge' | 'message'>;

const MAX_LISTED_FILES = 20;

function formatKeepResult(kept: Result<'keep'>): string {
  const { files, conflicts } = kept;
  const conflictingFiles = new Set(conflicts);
  const merged = files.filter((file) => !conflictingFiles.has(file));
  return formatSanitizedLines(
    describeKeep(kept),
    ...merged.slice(0, MAX_LISTED_FILES).map((file) => `  ${file}`),
    merged.length > MAX_LISTED_FILES && `  and ${merged.length - MAX_LISTED_FILES} more`,
    ...conflicts.map((file) => `  conflict: ${file}`),
  );
}

/** The options that `keep` and `pr` share. */
export const SELECTION_OPTIONS: OptionSpec[] = [
  { flags: '--keep-mine', help: 'if the attempt reverted your uncommitted changes, keep your changes' },
  {
    flags: '--drop-mine',
    help: 'if the attempt reverted your uncommitted changes, revert them in your checkout too',
  },
  { flags: '--all', help: 'apply all of its changes, not only those since the last keep' },
  { flags: '--accept-ambiguous', help: 'also keep files that mix its changes with others' },
  { flags: '--stale', help: 'use the last snapshot if its host is down or its worktree was deleted' },
];

export function toSelectionParams<Given extends SelectionOptions>({
  keepMine,
  dropMine,
  ...options
}: Given): Omit<Given, 'keepMine' | 'dropMine'> & Pick<Params<'keep'>, 'mine'> {
  if (keepMine && dropMine)
    throw new FleetError('usage', '--keep-mine and --drop-mine are mutually exclusive', 'Use only one of them.');
  return { ...options, mine: keepMine ? 'keep' : dropMine && 'drop' };
}

export const keepCommand = defineCommand<Options>({
  usage: 'keep <attempt> [path...]',
  summary: "apply one attempt's changes to your checkout",
  progressText: 'merging',
  options: [
    { flags: '--commit', help: 'commit them, without your own uncommitted work' },
    { flags: '--commits', help: "like --commit, but preserve the agent's commits and their messages" },
    {
      flags: '--branch <name>',
      help: 'commit them on a new branch, or update that branch; do not change the checkout',
    },
    { flags: '-m, --message <text>', help: "the commit message (default: the prompt's first line)" },
    { flags: '--merge', help: 'on a conflict, leave markers in the files' },
    ...SELECTION_OPTIONS,
  ],
  examples: [
    'fleet keep fix-flaky-test/claude',
    'fleet keep fix-flaky-test/codex --commit -m "Fix the race in the queue"',
    'fleet keep fix-flaky-test/gemini --branch fix/flaky --commits',
    'fleet keep fix-flaky-test/codex -- test/queue.test.ts',
  ],
  async run({ args: [attempt = '', ...pathArgs], options, host, json, daemon, print, suggest }) {
    const paths = pathArgs.length > 0 ? pathArgs : undefined;
    const params = { host, origin: getCallerOrigin(), attempt, paths, ...toSelectionParams(options) };
    const kept = await daemon.call('keep', params);
    await print(kept, formatKeepResult);
    for (const warning of json ? [] : listKeepWarnings(kept, options.keepMine)) printNotice(warning);
    const next = `\`fleet clean ${kept.fan}\` archives the worktrees.`;
    suggest(kept.conflicts.length > 0 ? `Resolve the conflicts. Then ${next}` : next);
    return kept.conflicts.length > 0 ? EXIT.partial : EXIT.done;
  },
});
