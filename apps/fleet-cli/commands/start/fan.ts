import { getAttemptErrors, requestFan, type UnconfirmedSettings } from '#client/fan-request';
import { toPaneParams } from '#client/pane-params';
import { formatBytes } from '#protocol/bytes';
import { EXIT } from '#protocol/errors';
import { MAX_CHECK_RETRIES } from '#protocol/limits';
import type { Params, Result } from '#protocol/methods';
import { formatTruncatedList, formatCount } from '#protocol/text';
import { defineCommand, type Invocation, type OptionSpec } from '../../command-line/command.ts';
import { resolvePanes } from '../../command-line/pane-batch.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { parseChoice, parseCount, readText } from '../../input/arguments.ts';
import { confirmProjectSettings } from '../../input/project-settings.ts';
import { canPrompt } from '../../input/terminal.ts';
import { formatSanitizedLines, printError, printNotice, writeStdout } from '../../output/print.ts';
import { showProgress } from '../../output/progress.ts';
import { formatTable } from '../../output/table.ts';
import { fetchAndPrintComparison } from '../verification/compare.ts';
import { offerInit } from './init.ts';
import { AFTER_OPTION, HEADLESS_OPTION, RAW_OPTION, SIZE_OPTION, UNCONFINED_OPTION } from './run.ts';

/** The other options are request parameters of the same name. */
type Options = Omit<Params<'fan'>, 'host' | 'origin' | 'prompt' | 'confirmed'> & { wait?: boolean; yes?: boolean };

const MAX_LISTED_FILES = 10;
const INITIAL_PROGRESS_TEXT = 'creating the base snapshot';

/** The options that `task add` takes too. */
export const ATTEMPT_OPTIONS: OptionSpec[] = [
  { flags: '--model <model>', help: 'the model of each agent that names none (default: the agent’s own setting)' },
  { flags: '--base <ref>', help: 'start from this commit, or from the current work of this attempt' },
  { flags: '--check <command>', help: 'verify each attempt with this shell command whenever it finishes a turn' },
  {
    flags: '--retries <count>',
    help: 'send a failed check back to the agent up to this many times',
    parse: (text, flag) => parseCount(text, flag, { min: 0, max: MAX_CHECK_RETRIES }),
  },
  {
    flags: '--approve <what>',
    help: 'approve edits, or all actions, automatically (default: the agents’ own settings)',
    parse: (text, flag) => parseChoice(text, ['edits', 'all'], `value for ${flag}`),
  },
  HEADLESS_OPTION,
  UNCONFINED_OPTION,
  SIZE_OPTION,
  RAW_OPTION,
];

function formatFileList(label: string, files: string[]): string | false {
  return files.length > 0 && `  ${label}: ${formatTruncatedList(files, MAX_LISTED_FILES)}`;
}

async function formatFanResult({ address, base, attempts, sent }: Result<'fan'>): Promise<string> {
  const hasRemoteHosts = sent.length > 0;
  const rows = attempts.map(({ name, host, worktree, error }) => [
    name,
    ...(hasRemoteHosts ? [host] : []),
    error ? { text: 'did not start', textStyle: 'red' as const } : worktree,
  ]);
  const heading = `${address}: ${formatCount(attempts.length, 'attempt')} from ${base.label} (${base.head.slice(0, 7)})`;
  const transfers = sent.map(({ host, bytes }) => `${bytes > 0 ? formatBytes(bytes) : 'nothing new'} to ${host}`);
  return (
    formatSanitizedLines(
      heading,
      formatFileList('with the work of', base.inherited),
      formatFileList('with uncommitted changes', base.modified),
      formatFileList('with untracked files', base.untracked),
      formatFileList('without nested repositories', base.left_out),
      hasRemoteHosts && `  sent ${transfers.join(', ')}`,
    ) + (await formatTable(['ATTEMPT', ...(hasRemoteHosts ? ['HOST'] : []), 'WORKTREE'], rows))
  );
}

/** Throws if the user declines. */
async function confirmProject(settings: UnconfirmedSettings): Promise<true> {
  await confirmProjectSettings(settings);
  showProgress(INITIAL_PROGRESS_TEXT);
  return true;
}

async function startFan({ args, options, host, daemon }: Invocation<Options>): Promise<Result<'fan'>> {
  const { wait: _wait, yes, ...requestOptions } = options;
  const prompt = await readText(args[0] ?? '');
  // A new .fleet.toml is not part of another base.
  if (canPrompt() && !yes && host === undefined && options.base === undefined) await offerInit(daemon, options.cwd);
  const params = { host, origin: getCallerOrigin(), prompt, confirmed: yes || undefined, ...requestOptions };
  showProgress(INITIAL_PROGRESS_TEXT);
  return (await requestFan(daemon, params, {
    onProgress: showProgress,
    confirm: canPrompt() ? confirmProject : undefined,
  }))!;
}

/** Prints a notice for each blocked attempt, because it cannot finish until the user answers it. */
async function waitForAttempts(invocation: Invocation<Options>, address: string): Promise<void> {
  const { daemon } = invocation;
  const waits = (await resolvePanes(invocation, [address])).map(async (pane) => {
    const params = toPaneParams(pane);
    for (;;) {
      const { state, message, kind } = await daemon.call('wait', {
        ...params,
        until: ['blocked', 'done', 'error', 'exit'],
      });
      if (state !== 'blocked') return;
      printNotice(`${pane.address} is blocked: ${message ?? kind ?? 'it needs you'}. See \`fleet inbox\`.`);
      await daemon.call('wait', { ...params, until: ['working', 'idle', 'unknown', 'done', 'error', 'exit'] });
    }
  });
  await Promise.all(waits);
}

export const fanCommand = defineCommand<Options>({
  usage: 'fan <prompt>',
  summary: 'give one prompt to up to 8 agents, each in its own git worktree',
  options: [
    {
      flags: '--agents <agents>',
      help: 'the agents to run, such as claude,codex or claude=opus:2,codex@build (default: default_agents)',
    },
    {
      flags: '--hosts <hosts>',
      help: 'distribute the attempts over these hosts, such as local,build (default: this host)',
    },
    { flags: '--name <name>', help: 'the name of the fan (default: derived from the prompt)' },
    {
      flags: '--cwd <directory>',
      help: 'a directory in the repository (default: the current one); with --host, a path on that host',
    },
    { flags: '--wait', help: 'wait until all attempts have finished, then compare them' },
    AFTER_OPTION,
    { flags: '--force', help: 'start it even if a fan or task with the same text is active' },
    { flags: '--yes', help: 'confirm .fleet.toml, a post-checkout hook, and new commands in the git configuration' },
    ...ATTEMPT_OPTIONS,
  ],
  examples: [
    'fleet fan "fix flaky test" --agents claude,codex,gemini',
    'fleet fan "speed up the build" --agents claude,codex@gpu --hosts local,build --approve edits',
    'fleet fan "fix the parser" --agents claude=opus,claude=sonnet --check "npm test" --retries 2',
    'fleet fan - --agents claude:3 --wait < task.md',
  ],
  async run(invocation) {
    const { options, json, print, suggest } = invocation;
    const started = await startFan(invocation);

    if (!options.wait) await print(started, formatFanResult);
    else if (!json) await writeStdout(await formatFanResult(started));
    const errors = getAttemptErrors(started);
    for (const error of errors) printError(error, { json });
    if (!json) for (const note of started.notes) printNotice(`Note: ${note}`);
    if (errors.length === started.attempts.length) return EXIT.failed;

    if (options.wait) {
      await waitForAttempts(invocation, started.address);
      await fetchAndPrintComparison(invocation, started.address, { wait: true });
    } else suggest(`Watch with \`fleet inbox\`, then \`fleet compare ${started.address}\`.`);
    return errors.length > 0 ? EXIT.partial : EXIT.done;
  },
});
