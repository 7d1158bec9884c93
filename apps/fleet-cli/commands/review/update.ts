import { describeUpdate } from '#client/fan-text';
import { EXIT } from '#protocol/errors';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { showProgress } from '../../output/progress.ts';

export const updateCommand = defineCommand<{ onto?: string; prompt: boolean }>({
  usage: 'update <fan>',
  summary: "rebase a fan's attempts, or one attempt, onto the checkout's HEAD, with their uncommitted work",
  options: [
    { flags: '--onto <ref>', help: 'rebase onto this branch, tag or commit instead' },
    { flags: '--no-prompt', help: 'do not ask an agent to resolve a conflict' },
  ],
  examples: ['fleet update fix-flaky-test', 'fleet update fix-flaky-test/codex --onto origin/main'],
  progressText: 'rebasing',
  async run({ args: [fan = ''], options, host, daemon, print, suggest }) {
    const params = { host, origin: getCallerOrigin(), fan, onto: options.onto, promptsAgent: options.prompt };
    const result = await daemon.call('update', params, (names) =>
      showProgress(names.length > 0 ? `waiting for the turn of ${names.join(', ')} to end` : 'rebasing'),
    );
    await print(result, ({ attempts, onto }) =>
      formatSanitizedLines(
        ...attempts.flatMap((attempt) => [
          describeUpdate(attempt, onto),
          attempt.saved !== null && `  its previous state is ${attempt.saved} on ${attempt.host}`,
        ]),
      ),
    );
    const states = result.attempts.map(({ state }) => state);
    suggest(states.includes('updated') && `\`fleet verify ${result.fan}\` checks the rebased work.`);
    const failureCount = states.filter((state) => state === 'conflict' || state === 'failed').length;
    if (failureCount === 0) return EXIT.done;
    return failureCount === states.length ? EXIT.failed : EXIT.partial;
  },
});
