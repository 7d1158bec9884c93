import { formatAge } from '#protocol/duration';
import type { Result } from '#protocol/methods';
import type { Comment } from '#protocol/methods/review';
import type { ComparisonRow } from '#protocol/methods/verification';
import { formatCount, formatTruncatedList } from '#protocol/text';

// Formats the messages about fans for the CLI and the web app. The results contain untrusted text.

const MAX_LISTED_FILES = 3;

export const getShortName = (name: string): string => name.slice(name.indexOf('/') + 1);

/** Returns the warnings for a row, other than its verdict and flags. */
export function getWarnings({ copy_from, host, same_as, conflicts, docs_only }: ComparisonRow): string[] {
  return [
    docs_only && 'changes only docs or comments',
    copy_from !== null && `an older copy, from ${formatAge(copy_from)} ago: ${host} does not answer`,
    same_as !== null && `the same patch as ${getShortName(same_as)}`,
    conflicts.length > 0 &&
      `no longer applies to the checkout: conflicts in ${formatTruncatedList(conflicts, MAX_LISTED_FILES)}`,
  ].filter((warning) => warning !== false);
}

export function describeUpdate(
  { name, state, conflicts, error }: Result<'update'>['attempts'][number],
  { label }: Result<'update'>['onto'],
): string {
  const conflict = `conflicts with ${label} in ${formatTruncatedList(conflicts)}`;
  const descriptions = {
    updated: `rebased onto ${label}`,
    current: `already contains ${label}`,
    prompted: `${conflict}; its agent was asked to rebase`,
    conflict: `${conflict}; nothing was changed`,
    failed: `not updated: ${error?.message}. ${error?.hint}`,
  };
  return `${name}: ${descriptions[state]}`;
}

export const formatLocation = ({ file, line, side }: Pick<Comment, 'file' | 'line' | 'side'>): string =>
  `${file}:${line}${side === 'old' ? ' of the base' : ''}`;

export function describeSentComments({
  name,
  sent,
  outdated,
  delivery,
  error,
}: Result<'comment.send'>['attempts'][number]): string {
  if (error) return `${name}: not sent: ${error.message}. ${error.hint}`;
  const comments = formatCount(sent.length, 'comment');
  const outcomes = {
    sent: `sent ${comments}`,
    queued: `queued ${comments} until the agent is ready`,
    unconfirmed: `typed ${comments}, but the agent has not begun a turn; look with \`fleet peek\``,
  };
  const skipped = outdated.length > 0 ? `; outdated, and sent only by id: ${formatTruncatedList(outdated)}` : '';
  return `${name}: ${delivery ? outcomes[delivery] : 'no pending comments'}${skipped}`;
}

export function describeKeep({ attempt, checkout, files, commit, branch, skipped = [] }: Result<'keep'>): string {
  const count = formatCount(files.length, 'file');
  if (branch !== null && files.length === 0) return `The branch ${branch} already has all that ${attempt} changed.`;
  if (branch !== null) return `Kept ${attempt} on the branch ${branch}: ${count}. The checkout is as it was.`;
  if (commit !== null) return `Kept ${attempt} as commit ${commit.slice(0, 7)}: ${count}.`;
  if (files.length === 0 && skipped.length > 0)
    return `Nothing to apply: ${attempt} has no new changes since its last keep.`;
  if (files.length === 0) return `Nothing to apply: ${checkout} already has all that ${attempt} changed.`;
  return `Kept ${attempt} as uncommitted edits in ${checkout}: ${count}.`;
}

export function listKeepWarnings(
  {
    attempt,
    left_out: leftOut,
    undone = [],
    skipped = [],
    excluded = [],
    verdict,
  }: Partial<Result<'keep'>> & Pick<Result<'keep'>, 'attempt' | 'left_out'>,
  keepMine = false,
): string[] {
  const warnings: string[] = [];
  if (verdict === 'needs_review' || verdict === 'suspect' || verdict === 'failing')
    warnings.push(`Its verdict is ${verdict}.`);
  if (skipped.length > 0) {
    warnings.push(
      `Changes that you discarded after an earlier keep were not applied again, in ${formatTruncatedList(skipped)}. --all applies them.`,
    );
  }
  if (excluded.length > 0) {
    warnings.push(
      `Its .gitignore no longer covers ${formatTruncatedList(excluded)}, which fleet added to .git/info/exclude.`,
    );
  }
  if (leftOut.length > 0) {
    const shellHint = `\`fleet shell ${attempt}\` opens a shell there`;
    warnings.push(`The files of these repositories within it were not applied: ${leftOut.join(', ')}. ${shellHint}.`);
  }
  if (undone.length > 0 && keepMine) {
    warnings.push(
      `Your changes to ${undone.join(', ')} stay. The attempt had reverted them, so its checks ran without them.`,
    );
  } else if (undone.length > 0) {
    const command = `git restore --source=refs/fleet/${attempt.split('/')[0]}/base -- FILE`;
    warnings.push(
      `The attempt had reverted your uncommitted changes to ${undone.join(', ')}. \`${command}\` restores them.`,
    );
  }
  return warnings;
}

/** The pull request's URL follows these lines. */
export function describePullRequest({ attempt, branch, remote, state, url, note }: Result<'pr'>): string[] {
  return [
    `Pushed ${attempt} to the branch ${branch} of ${remote}.`,
    state === 'pushed'
      ? `No pull request was created: ${note}.${url === null ? '' : ' Create it here:'}`
      : `${state === 'created' ? 'Created' : 'Updated'} the pull request:`,
  ];
}
