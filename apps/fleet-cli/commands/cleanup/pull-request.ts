import { describePullRequest, listKeepWarnings } from '#client/fan-text';
import type { Params } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatSanitizedLines, printNotice } from '../../output/print.ts';
import { SELECTION_OPTIONS, type SelectionOptions, toSelectionParams } from './keep.ts';

type Options = SelectionOptions &
  Pick<Params<'pr'>, 'draft' | 'title' | 'base' | 'branch' | 'remote' | 'message' | 'yes'>;

export const pullRequestCommand = defineCommand<Options>({
  usage: 'pr <attempt>',
  summary: "push one attempt's changes, and create or update its pull request",
  progressText: 'pushing',
  options: [
    { flags: '--draft', help: 'create the pull request as a draft' },
    { flags: '--title <text>', help: "the title (default: the prompt's first line)" },
    { flags: '--base <branch>', help: 'the branch to merge into (default: the one on which the fan started)' },
    { flags: '--branch <name>', help: 'the branch to push (default: FAN-ATTEMPT)' },
    { flags: '--remote <name>', help: 'the remote to push to (default: the one that git push uses)' },
    { flags: '-m, --message <text>', help: 'the commit message (default: the title)' },
    { flags: '--commits', help: "preserve the agent's commits and their messages" },
    ...SELECTION_OPTIONS,
    { flags: '--yes', help: 'accept a remote or a program that is new in the git config' },
  ],
  examples: ['fleet pr fix-flaky-test/claude', 'fleet pr fix-flaky-test/codex --draft --commits --branch fix/flaky'],
  async run({ args: [attempt = ''], options, host, json, daemon, print, suggest }) {
    const result = await daemon.call('pr', { host, origin: getCallerOrigin(), attempt, ...toSelectionParams(options) });
    await print(result, () => formatSanitizedLines(...describePullRequest(result), result.url !== null && result.url));
    for (const warning of json ? [] : listKeepWarnings(result, options.keepMine)) printNotice(warning);
    suggest('Run the command again to push later changes. After the merge, run `git pull` and `fleet clean --merged`.');
  },
});
