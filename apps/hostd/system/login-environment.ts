import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { homedir, userInfo } from 'node:os';
import { type Origin } from '#protocol/methods';
import { environmentSchema } from '#protocol/methods/fields';
import { shellQuote } from '#protocol/text';
import { getNodeProgram } from './node-program.ts';
import { programPolicy } from './program-policy.ts';
import { markProfileEnvironment } from './environment.ts';

/** A shell profile that runs longer than this is killed. */
const PROFILE_TIMEOUT_MS = 10_000;
const MAX_PROFILE_OUTPUT_LENGTH = 4 * 1024 * 1024;
const OUTPUT_MARKER = 'FLEET_ENVIRONMENT ';

export function getLoginShell(env: Origin['env']): string {
  return env.SHELL || userInfo().shell || '/bin/sh';
}

async function readShellEnvironment(flags: string[], session: Origin): Promise<Origin['env'] | undefined> {
  const printCommand = `${shellQuote(getNodeProgram())} -p ${shellQuote(`"${OUTPUT_MARKER}" + JSON.stringify(process.env)`)}`;
  // A pane may have written a profile, a file that one includes, or a program that one runs.
  const { command, env, innerEnv } = await programPolicy.confineCommand(
    [getLoginShell(session.env), ...flags, '-c', printCommand],
    session,
  );
  const [program = '', ...args] = command;
  // Detached, so that an interactive shell finds no terminal to take over.
  const shell = spawn(program, args, {
    cwd: session.cwd,
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore'],
    timeout: PROFILE_TIMEOUT_MS,
    killSignal: 'SIGKILL',
  });
  let output = '';
  shell.stdout
    .setEncoding('utf8')
    .on('data', (text: string) => (output = (output + text).slice(-MAX_PROFILE_OUTPUT_LENGTH)));
  try {
    // Not 'close': a profile may leave a program running that holds the pipe.
    await once(shell, 'exit');
    await new Promise(setImmediate);
    const printed = environmentSchema.parse(JSON.parse(new RegExp(`${OUTPUT_MARKER}(.*)`).exec(output)?.[1] ?? ''));
    // What confinement set or removed, and the profile left alone, gets the session's value back.
    const names = new Set([...Object.keys(printed), ...Object.keys(session.env)]);
    const entries = [...names].map((name) => [name, (printed[name] === innerEnv[name] ? session.env : printed)[name]]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Origin['env'];
  } catch {
    return undefined;
  } finally {
    shell.stdout.destroy();
  }
}

/** Returns the working directory and environment of a login shell that starts with `sessionEnv`. */
export async function readLoginOrigin(sessionEnv: Origin['env']): Promise<Origin> {
  const env: Origin['env'] = {
    ...sessionEnv,
    ...(sessionEnv.PATH && { PATH: programPolicy.getUserPath(sessionEnv.PATH) }),
  };
  const session = { cwd: env.HOME ?? homedir(), env };
  // Interactive first, because nvm and many API keys are set only then. A profile that starts tmux in that case prints
  // no result.
  const login =
    (await readShellEnvironment(['-l', '-i'], session)) ?? (await readShellEnvironment(['-l'], session)) ?? env;
  // Debian's /etc/profile replaces PATH, and with it what sshd or a container image had put there.
  const directories = new Set([login.PATH, env.PATH].flatMap((path) => path?.split(':') ?? []));
  return { cwd: session.cwd, env: markProfileEnvironment({ ...login, PATH: [...directories].join(':') }, env) };
}
