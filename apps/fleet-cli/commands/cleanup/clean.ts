import { EXIT, FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { runBatch } from '../../command-line/pane-batch.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { requireConfirmation } from '../../input/terminal.ts';
import { formatLines, formatSanitizedLines, printNotice } from '../../output/print.ts';

type CleanupResult = Result<'clean'>['attempts'][number];

function getExitCode({ attempts }: Pick<Result<'clean'>, 'attempts'>): number {
  if (attempts.every(({ error }) => error === null)) return EXIT.done;
  return attempts.every(({ state }) => state === 'failed') ? EXIT.failed : EXIT.partial;
}

const formatNote = (note: string | undefined): string[] => (note === undefined ? [] : [`  ${note}`]);

function formatRetention({ ref, repositories }: CleanupResult): string {
  if (ref === null || repositories.includes('.'))
    return 'stays until you use --forget, since git does not hold all of it';
  if (repositories.length === 0) return 'stays for 7 days';
  return `stays until you use --forget, since it has repositories with work of their own (${repositories.join(', ')})`;
}

function formatCleaned(result: CleanupResult): string[] {
  const { name, host, state, ref, trash, note, error } = result;
  if (state === 'pending') return [`${name}: will be cleaned when ${host} is back (${error?.message})`];
  if (error) return [`${name}: not cleaned: ${error.message}`, `  ${error.hint}`];
  return [
    `${name}: ${ref === null ? 'stopped, and not saved in git' : `saved as ${ref}`}`,
    ...formatNote(note),
    ...(trash === null ? [] : [`  its trash on ${host} ${formatRetention(result)}: ${trash}`]),
  ];
}

function formatRestored({ name, host, state, worktree, note, error }: CleanupResult): string[] {
  if (!error) return [`${name}: ${worktree} on ${host}`, ...formatNote(note)];
  const hint = state === 'pending' ? `Run the command again when ${host} is back.` : error.hint;
  return [`${name}: not restored: ${error.message}`, `  ${hint}`];
}

function formatCleanedFan({ address, attempts, leftovers = [] }: Result<'clean'>, forget: boolean | undefined): string {
  return forget
    ? formatSanitizedLines(`Forgot ${address}.`, ...leftovers.flatMap(formatNote))
    : formatSanitizedLines(...attempts.flatMap(formatCleaned));
}

export const cleanCommand = defineCommand<{ merged?: true; forget?: true; yes?: true }>({
  usage: 'clean [fan...]',
  summary: "stop the fans' agents, save their work, and remove their worktrees and branches",
  progressText: 'archiving the worktrees',
  options: [
    { flags: '--merged', help: 'clean every fan that has an attempt whose changes are merged' },
    { flags: '--forget', help: 'also delete the saved work and the trash permanently, and free the name' },
    { flags: '--yes', help: 'do not ask before --forget' },
  ],
  examples: ['fleet clean fix-flaky-test', 'fleet clean --merged', 'fleet clean fix-flaky-test add-retries --forget'],
  async run(invocation) {
    const { args, options, host, json, daemon, print, suggest } = invocation;
    const { merged, forget, yes } = options;
    if (args.length > 0 === (merged === true))
      throw new FleetError('usage', 'clean takes either fans or --merged', '`fleet fans` lists the fans.');
    const origin = getCallerOrigin();
    const found = merged && (await daemon.call('fans.merged', { host, origin }));
    for (const { address, reason } of json ? [] : (found?.unknown ?? []))
      printNotice(`${address} was skipped, because it cannot be read: ${reason}`);
    const names = found?.merged ?? [...new Set(args)];
    if (forget && names.length > 0)
      await requireConfirmation(`Permanently delete the work of every attempt of ${names.join(', ')}?`, { yes });
    const { outcomes: fans, exitCode } = await runBatch(invocation, names, (fan) =>
      daemon.call('clean', { host: merged ? undefined : host, origin, fan, forget }),
    );
    await print(args.length === 1 ? fans[0] : { fans, unknown: found?.unknown ?? [] }, () =>
      names.length === 0
        ? formatLines('No fan is merged. fleet does not fetch, so run `git fetch` after a merge on a remote.')
        : fans.map((fan) => formatCleanedFan(fan, forget)).join(''),
    );
    const attempts = fans.flatMap((fan) => fan.attempts);
    const isRestorable = attempts.every(({ ref, trash }) => ref !== null || trash !== null);
    if (!forget && isRestorable && fans[0]) suggest(`\`fleet restore ${fans[0].address}\` restores it.`);
    return exitCode || getExitCode({ attempts });
  },
});

export const restoreCommand = defineCommand({
  usage: 'restore <fan>',
  summary: "restore a cleaned fan's worktrees, branches and panes",
  progressText: 'restoring the worktrees',
  examples: ['fleet restore fix-flaky-test'],
  async run({ args: [fan = ''], host, daemon, print, suggest }) {
    const restored = await daemon.call('restore', { host, origin: getCallerOrigin(), fan });
    await print(restored, ({ attempts }) => formatSanitizedLines(...attempts.flatMap(formatRestored)));
    const resumable = restored.attempts.find(({ error }) => error === null);
    if (resumable) suggest(`\`fleet resume ${resumable.name}\` starts an agent again.`);
    return getExitCode(restored);
  },
});
