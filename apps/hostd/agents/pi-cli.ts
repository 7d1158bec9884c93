import { execFile, type ExecFileException } from 'node:child_process';
import { isAbsolute, join, resolve } from 'node:path';
import { promisify, stripVTControlCharacters } from 'node:util';
import PQueue from 'p-queue';
import { FleetError } from '#protocol/errors';
import type { Origin, Params } from '#protocol/methods';
import type { AgentPackage } from '#protocol/methods/pi';
import { programPolicy } from '../system/program-policy.ts';
import { requireProgram } from './launch.ts';
import { getAgentDirectory, pi } from './pi.ts';

/** Enough for a clone and an `npm install` on a slow network. */
const COMMAND_TIMEOUT_MS = 600_000;
const MAX_OUTPUT_BYTES = 32 * 1024 * 1024;
/** The end of the output names the cause of a failure. */
const MAX_REPORTED_CHARACTERS = 4000;

const cleanOutput = (text: string): string => stripVTControlCharacters(text).trim().slice(-MAX_REPORTED_CHARACTERS);

/** Returns stdout. Pi runs confined, because it loads extensions and install scripts that a pane can have written. */
async function runConfined(argv: string[], origin: Origin, description: string): Promise<string> {
  const { command, env } = await programPolicy.confineCommand(argv, origin);
  const [program = '', ...args] = command;
  const options = { cwd: origin.cwd, env, timeout: COMMAND_TIMEOUT_MS, maxBuffer: MAX_OUTPUT_BYTES };
  const running = promisify(execFile)(program, args, options);
  running.child.stdin?.end();
  const { stdout } = await running.catch(({ stderr, killed, message }: ExecFileException) => {
    const reason = killed ? `it timed out after ${COMMAND_TIMEOUT_MS / 1000} s` : cleanOutput(stderr || message);
    throw new FleetError(
      'setup',
      `\`${description}\` failed: ${reason}`,
      'Correct the cause, and run the command again.',
    );
  });
  return stdout;
}

const findPi = (origin: Origin): string => requireProgram(pi.name, origin, `Install it with \`${pi.install}\`.`);

/** Without --no-approve, Pi would also read and change the packages of the project in `origin.cwd`. */
const runPackageCommand = (args: string[], origin: Origin): Promise<string> =>
  runConfined([findPi(origin), ...args, '--no-approve'], origin, `pi ${args.join(' ')}`);

/** Pi exports only to a file. The confined process reads that file too, so the daemon opens no path of a pane. */
const EXPORT_SCRIPT = `directory=$(mktemp -d) && trap 'rm -r "$directory"' EXIT &&
  "$0" --export "$1" "$directory/export.html" >/dev/null && cat "$directory/export.html"`;

/** Returns the conversation in `sessionFile` as an HTML page. */
export function exportPiSession(sessionFile: string, origin: Origin): Promise<string> {
  const argv = ['/bin/sh', '-c', EXPORT_SCRIPT, findPi(origin), resolve('/', sessionFile)];
  return runConfined(argv, { ...origin, cwd: '/' }, 'pi --export');
}

/** Parses the output of `pi list`: each source is indented by two columns, and its path by four. */
export function parsePackageList(output: string): AgentPackage[] {
  const rows = stripVTControlCharacters(output).matchAll(/^ {2}(\S.*?)(?: \(filtered\))?$(?:\n {4}(\S.*))?/gm);
  return [...rows].map(([, source = '', path = null]) => {
    // Pi lists a local source relative to its settings file, but resolves an argument in the working directory.
    const isRelativePath = !isAbsolute(source) && !/^[a-z+]+:|^git@/.test(source);
    return { source: isRelativePath ? (path ?? source) : source, path };
  });
}

function buildChangeArgs(action: 'add' | 'update' | 'rm', source: string | undefined): string[] {
  // A plain `pi update` and `pi update pi` would update Pi itself.
  if (action === 'update' && source === undefined) return ['update', '--extensions'];
  if (!source || source.startsWith('-')) {
    const hint = 'Use npm:NAME, git:HOST/REPOSITORY, a URL or a path.';
    throw new FleetError('usage', `"${source ?? ''}" is not a package source`, hint);
  }
  return action === 'update' ? ['update', '--extension', source] : [action === 'add' ? 'install' : 'remove', source];
}

/** Each script gets the directory of the git packages as $0, which may be absent or a symbolic link. */
const BACKUP_SCRIPTS = {
  create: 'rm -rf "$0.fleet-backup" && if [ -d "$0" ]; then cp -RPp "$0/." "$0.fleet-backup"; fi',
  restore: `if [ -d "$0.fleet-backup" ]; then
    directory=$(cd -P "$0" && pwd) && rm -rf "$directory" && mv "$0.fleet-backup" "$directory"; fi`,
  remove: 'rm -rf "$0.fleet-backup"',
};

/** One change at a time, so that a rollback does not undo another command. */
const changeQueue = new PQueue({ concurrency: 1 });

/** Pi resets a git package and deletes its dependencies before it installs the new ones, which may fail. */
async function runWithRollback(args: string[], origin: Origin): Promise<string> {
  const directory = join(getAgentDirectory({ ...origin, args: [] }), 'git');
  const runScript = (step: keyof typeof BACKUP_SCRIPTS): Promise<string> =>
    runConfined(['/bin/sh', '-c', BACKUP_SCRIPTS[step], directory], origin, `${step} ${directory}.fleet-backup`);
  await runScript('create');
  const output = await runPackageCommand(args, origin).catch(async (error: unknown) => {
    await runScript('restore');
    throw error;
  });
  await runScript('remove');
  return output;
}

/** Applies `action` to the user's packages. */
export async function runPiPackageAction(
  { action, source }: Pick<Params<'package'>, 'action' | 'source'>,
  origin: Origin,
): Promise<{ packages: AgentPackage[]; output: string }> {
  const args = action === 'ls' ? undefined : buildChangeArgs(action, source);
  const runChange = action === 'rm' ? runPackageCommand : runWithRollback;
  const output = args ? cleanOutput(await changeQueue.add(() => runChange(args, origin))) : '';
  return { packages: parsePackageList(await runPackageCommand(['list'], origin)), output };
}
