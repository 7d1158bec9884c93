import { once } from 'node:events';
import { constants } from 'node:os';
import { basename } from 'node:path';
import { parseDuration } from '#protocol/duration';
import { getErrno, FleetError } from '#protocol/errors';
import { formatLockTable } from '../../board/format.ts';
import { getEnclosingLockTokens, HOLDS_VARIABLE, LockClient } from '../../board/lock-client.ts';
import { defineCommand, rejectAfterTimeout } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatLines, formatSanitizedLines, printNotice } from '../../output/print.ts';

/** Higher than the descriptors 0 to 9, which shell scripts use. */
const FIRST_FIFO_FD = 10;

/** Resolves with the command's exit code. Signals are only forwarded, so the locks are held until it exits. */
async function runWithLock(lockClient: LockClient, [program = '', ...args]: string[]): Promise<number> {
  const { spawn } = await import('node:child_process');
  const unused = Array.from({ length: FIRST_FIFO_FD - 3 }, () => 'ignore' as const);
  const child = spawn(program, args, {
    stdio: ['inherit', 'inherit', 'inherit', ...unused, ...lockClient.fifoDescriptors],
    env: { ...process.env, [HOLDS_VARIABLE]: [...getEnclosingLockTokens(), lockClient.token].join(' ') },
  });
  for (const signal of ['SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
  // A terminal sends these signals to the child directly.
  for (const signal of ['SIGINT', 'SIGQUIT'] as const)
    process.on(signal, () => process.stdin.isTTY || child.kill(signal));
  const [code, signal] = (await once(child, 'exit').catch((error: unknown) => {
    const problem = getErrno(error) === 'ENOENT' ? 'is not installed, or not on the PATH' : 'cannot be run';
    throw new FleetError('not_found', `${program} ${problem}`, 'Check its spelling, or give its full path.');
  })) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}

export const lockCommand = defineCommand<{ wait?: boolean; timeout?: number }>({
  usage: 'lock <resource> [command...]',
  summary: 'lock a path, port:N, branch:NAME or any name while a command runs; subcommands: ls, break',
  options: [
    { flags: '--wait', help: 'wait if the lock is held; by default, exit 1 and print the holder' },
    { flags: '--timeout <duration>', help: 'wait at most this long, then exit 124', parse: parseDuration },
  ],
  examples: ['fleet lock port:8080 --wait -- npm run e2e', 'fleet lock db/schema.sql build:staging -- ./migrate.sh'],
  async run({ args, afterDashes: command = [], options: { wait, timeout: timeoutMs }, host, daemon }) {
    const resources = args.slice(0, args.length - command.length);
    if (command.length === 0 || resources.length === 0) {
      throw new FleetError(
        'usage',
        'lock requires a resource and a command',
        'Write `fleet lock RESOURCE… -- COMMAND…`.',
      );
    }
    const waits = wait === true || timeoutMs !== undefined;
    let reason = 'waiting for the lock';
    const lockClient = new LockClient(
      daemon,
      { host, resources, waits, within: getEnclosingLockTokens(), program: basename(command[0] ?? '') },
      {
        onWait: (message) => printNotice((reason = message)),
        onLost: (message) => printNotice(`The lock is no longer held: ${message}.`),
      },
    );
    try {
      const timeout = rejectAfterTimeout(timeoutMs, () => `timed out ${reason}`, '`fleet lock ls` lists the locks.');
      await Promise.race([lockClient.acquired, timeout]);
      return await runWithLock(lockClient, command);
    } finally {
      await lockClient.release();
    }
  },
});

export const lockLsCommand = defineCommand({
  usage: 'lock ls',
  summary: 'list the locks of every host, with their holders and waiters',
  examples: ['fleet lock ls --host build'],
  async run({ host, daemon, print }) {
    const listing = await daemon.call('lock.ls', { host });
    await print(listing, ({ locks }) =>
      locks.length > 0 ? formatLockTable(locks) : formatLines('Nothing is locked.'),
    );
  },
});

export const lockBreakCommand = defineCommand({
  usage: 'lock break <resource>',
  summary: 'release a lock whose holder is on an unreachable host; the holder is not stopped',
  examples: ['fleet lock break port:8080'],
  async run({ args: [resource = ''], host, daemon, print, suggest }) {
    await print(await daemon.call('lock.break', { host, resource, origin: getCallerOrigin() }), ({ broken }) =>
      formatSanitizedLines(
        ...broken.map(
          (each) => `${each.resource} is free; ${each.holder} ${each.stale ? 'may still be' : 'is still'} running`,
        ),
      ),
    );
    suggest('`fleet lock ls` shows who has it next.');
  },
});
