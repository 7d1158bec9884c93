import { formatAge } from '#protocol/duration';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { sanitizeLine } from '#protocol/text';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin, getWorkingDirectory } from '../../daemon/local-client.ts';
import { printNotice, writeStdout } from '../../output/print.ts';

/** Without `--`, the daemon decides whether the second argument is an attempt or a path. */
function splitArguments(args: string[], afterDashes: string[] | undefined): { attempts: string[]; paths: string[] } {
  const before = afterDashes ? args.length - afterDashes.length : 2;
  const count = Math.min(2, before || 2);
  return { attempts: args.slice(0, count), paths: args.slice(count) };
}

function printWarnings(result: Result<'diff'> | undefined, sinceReview = false): void {
  if (sinceReview && result && result.base === undefined)
    printNotice('These are all of its changes: the fan’s host runs a release that has no --since-review.');
  for (const { name, copy_from, reason } of result?.older_copies ?? []) {
    printNotice(`This is an older copy of ${name}, from ${formatAge(copy_from)} ago: ${reason}`);
  }
}

export const diffCommand = defineCommand<{ stat?: boolean; nameOnly?: boolean; sinceReview?: boolean; pager: boolean }>(
  {
    usage: 'diff <attempt> [other] [path...]',
    summary: 'print a patch from the base to an attempt, or from one attempt to another',
    options: [
      { flags: '--stat', help: 'print only the number of changed lines per file' },
      { flags: '--name-only', help: 'print only the names of the files' },
      { flags: '--since-review', help: 'print only what has changed since the last `comment send` or `review`' },
      { flags: '--no-pager', help: 'do not use a pager' },
    ],
    examples: [
      'fleet diff fix-flaky-test/codex --stat',
      'fleet diff fix-flaky-test/claude fix-flaky-test/codex -- src',
      'fleet diff fix-flaky-test/codex | git apply',
    ],
    progressText: 'reading the attempt',
    async run({ args, afterDashes, options, host, json, daemon, print }) {
      const { stat = false, nameOnly = false, sinceReview } = options;
      if (stat && nameOnly)
        throw new FleetError('usage', '--stat and --name-only are mutually exclusive', 'Use only one of them.');
      const params = {
        host,
        origin: getCallerOrigin(),
        ...splitArguments(args, afterDashes),
        stat,
        nameOnly,
        sinceReview,
        forPerson: false,
      };
      if (json || nameOnly) {
        const chunks: Buffer[] = [];
        const result = await daemon.call('diff', params, (chunk) => void chunks.push(chunk));
        const text = Buffer.concat(chunks).toString();
        const files = text.split('\0').slice(0, -1);
        const content = nameOnly ? { files } : { [stat ? 'stat' : 'patch']: text };
        await print({ ...result, ...content }, () => files.map((file) => `${sanitizeLine(file)}\n`).join(''));
        return printWarnings(json ? undefined : result, sinceReview);
      }
      if (!process.stdout.isTTY) return printWarnings(await daemon.call('diff', params, writeStdout), sinceReview);

      const { showDiff } = await import('../../output/diff-display.ts');
      const columns = process.stdout.columns || undefined;
      printWarnings(
        await showDiff({ cwd: getWorkingDirectory(), pager: options.pager, stat }, (onChunk) =>
          daemon.open('diff', { ...params, forPerson: true, columns }, onChunk),
        ),
        sinceReview,
      );
    },
  },
);
