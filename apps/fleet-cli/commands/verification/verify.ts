import { getShortName } from '#client/fan-text';
import { MAX_CHECK_REPEAT } from '#protocol/limits';
import { parseDuration } from '#protocol/duration';
import { EXIT, FleetError } from '#protocol/errors';
import type { Params } from '#protocol/methods';
import type { CheckProgress } from '#protocol/methods/verification';
import { formatCount } from '#protocol/text';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { parseCount } from '../../input/arguments.ts';
import { confirmProjectSettings } from '../../input/project-settings.ts';
import { canPrompt } from '../../input/terminal.ts';
import { printError, printNotice } from '../../output/print.ts';
import { showProgress } from '../../output/progress.ts';
import { printComparison } from './compare.ts';

type Options = Pick<Params<'verify'>, 'repeat' | 'jobs' | 'fresh' | 'setup'> & {
  timeout?: number;
  budget?: number;
  yes?: boolean;
};

const formatPassCount = ({ passes, runs }: CheckProgress): string => `${passes}/${runs}`;

function describeStage({ stage, verdict, runs, repeat }: CheckProgress): string {
  if (stage === 'running') return repeat > runs ? `about ${formatCount(repeat - runs, 'more run')}` : 'running';
  return verdict ?? { waiting: 'waiting', preparing: 'setting up', done: 'checked', unprepared: 'setup failed' }[stage];
}

function formatSummary(targets: CheckProgress[]): string {
  const activeTargets = targets.filter(({ stage }) => stage !== 'unprepared');
  if (activeTargets.every(({ stage }) => stage === 'waiting' || stage === 'preparing'))
    return `setting up ${formatCount(activeTargets.length, 'tree')}`;
  const runCount = activeTargets.reduce((total, { runs }) => total + runs, 0);
  return `${formatCount(runCount, 'run')} so far`;
}

/** Returns the cells of each attempt: its name, its verdict or stage, its passes, and those of its host's base. */
function listProgressRows(targets: CheckProgress[]): string[][] {
  const bases = targets.filter(({ name }) => name === 'base');
  return targets
    .filter((target) => !bases.includes(target))
    .map((target) => {
      const base = bases.find(({ host }) => host === target.host);
      return [
        getShortName(target.name),
        describeStage(target),
        formatPassCount(target),
        base ? formatPassCount(base) : '-',
      ];
    });
}

function formatProgressTable(targets: CheckProgress[]): string[] {
  const rows = [['ATTEMPT', 'VERDICT', 'PASSED', 'BASE'], ...listProgressRows(targets)];
  const getWidth = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  return rows.map((row) => row.map((cell, column) => cell.padEnd(getWidth(column))).join('  '));
}

/** Updates a table on a terminal. Otherwise prints at most one line per LOG_INTERVAL_MS. */
function createProgressReporter(): (targets: CheckProgress[]) => void {
  const LOG_INTERVAL_MS = 10_000;
  let loggedAt = Date.now();
  return (targets) => {
    if (process.stderr.isTTY) return showProgress(formatSummary(targets), formatProgressTable(targets));
    if (Date.now() - loggedAt < LOG_INTERVAL_MS) return;
    loggedAt = Date.now();
    const attempts = listProgressRows(targets).map(
      ([name, stage, passCount, basePassCount]) => `${name} ${passCount}, base ${basePassCount}: ${stage}`,
    );
    printNotice([formatSummary(targets), ...attempts].join('; '));
  };
}

export const verifyCommand = defineCommand<Options>({
  usage: 'verify <fan> [command...]',
  summary: 'run a check repeatedly on the base and on each attempt, and print verdicts',
  options: [
    {
      flags: '--budget <duration>',
      help: 'start no more runs after this time, even if a verdict is undecided (default: 5m)',
      parse: parseDuration,
    },
    {
      flags: '--repeat <count>',
      help: 'run each tree exactly this often, instead of until the evidence decides',
      parse: (text, flag) => parseCount(text, flag, { max: MAX_CHECK_REPEAT }),
    },
    {
      flags: '--timeout <duration>',
      help: 'a run that takes longer counts as failed (default: 10m)',
      parse: parseDuration,
    },
    {
      flags: '--jobs <count>',
      help: 'concurrent runs per host (default: its core count); use 1 if runs share a database',
      parse: parseCount,
    },
    { flags: '--setup <command>', help: "prepare each tree with this shell command, instead of the fan's setup" },
    { flags: '--yes', help: 'confirm a .fleet.toml that was added or changed after the fan started' },
    { flags: '--fresh', help: 'discard earlier runs and failures of the same snapshot with the same check' },
  ],
  examples: [
    'fleet verify fix-flaky-test -- npm test',
    'fleet verify fix-flaky-test/codex --budget 20m    # one attempt; adds to the last check',
    "fleet verify fix-flaky-test --setup 'npm ci' -- npm test",
    "fleet verify fix-flaky-test -- 'make && make test'",
  ],
  progressText: 'waiting for earlier checks, and reading the attempts',
  async run(invocation) {
    const { args, options, host, json, daemon } = invocation;
    const [fan = '', ...command] = args;
    const { timeout: timeoutMs, budget: budgetMs, yes, ...requestOptions } = options;
    if (timeoutMs === 0)
      throw new FleetError('usage', 'no run can pass within a --timeout of 0', 'Use a longer timeout, such as 5m.');
    if (budgetMs !== undefined && options.repeat !== undefined)
      throw new FleetError(
        'usage',
        '--budget and --repeat cannot be combined',
        '--repeat runs to its end; omit one of them.',
      );
    if (options.setup?.trim() === '')
      throw new FleetError('usage', '--setup is empty', "Name a shell command, as in --setup 'npm ci'.");
    const onProgress = json && !process.stderr.isTTY ? () => {} : createProgressReporter();
    const params = { host, origin: getCallerOrigin(), fan, command, timeoutMs, budgetMs, ...requestOptions };
    const canConfirm = canPrompt();
    let result = await daemon.call('verify', { ...params, confirmed: yes || undefined, canConfirm }, onProgress);
    while (canConfirm && result.unconfirmed) {
      await confirmProjectSettings(result.unconfirmed);
      result = await daemon.call('verify', { ...params, confirmed: result.unconfirmed.digest, canConfirm }, onProgress);
    }
    const { errors, unconfirmed, ...comparison } = result;
    await printComparison(invocation, comparison);
    if (unconfirmed)
      printNotice(`Note: ${unconfirmed.path} was not used, because it is not confirmed. Read it, and add --yes.`);
    for (const error of errors) printError(FleetError.fromBody(error), { json });
    return errors.length > 0 ? EXIT.partial : EXIT.done;
  },
});
