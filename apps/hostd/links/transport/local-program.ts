import { spawn } from 'node:child_process';
import { addAbortListener, once } from 'node:events';
import { FleetError } from '#protocol/errors';
import { programPolicy } from '../../system/program-policy.ts';
import { KILL_GRACE_MS } from './limits.ts';
import { describeExit, type Program } from './program-stream.ts';

/** The environment of a dial's programs. Everything opened in a context is closed when `signal` aborts. */
export interface ProcessContext {
  env: Record<string, string>;
  signal: AbortSignal;
}

export interface LocalCommand {
  name: string;
  hint: string;
  file: string;
  args: string[];
}

/**
 * Runs the command in a new session, so that it has no terminal to prompt on and its children are terminated with it.
 */
export async function startLocalProgram(
  { name, hint, file, args }: LocalCommand,
  context: ProcessContext,
): Promise<Program> {
  context.signal.throwIfAborted();
  const child = spawn(file, args, { env: programPolicy.restrictEnvironment(context.env), detached: true });
  await once(child, 'spawn').catch((error: Error) => {
    throw new FleetError('unreachable', `${name} could not be started (${error.message})`, hint);
  });
  const { stdin, stdout, stderr } = child;

  let stopping = false;
  const stop = (): void => {
    if (stopping || child.pid === undefined) return;
    stopping = true;
    if (signalGroup(child.pid, 'SIGTERM')) setTimeout(signalGroup, KILL_GRACE_MS, child.pid, 'SIGKILL').unref();
  };
  child.once('exit', stop);
  addAbortListener(context.signal, () => {
    stop();
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
  });

  const exited = new Promise<string | undefined>((resolve) => {
    child.once('exit', (code, signal) => resolve(describeExit(code, signal)));
  });
  return { name, hint, stdin, stdout, stderr, exited };
}

/** Returns false if the process group no longer exists. */
function signalGroup(leader: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(-leader, signal);
  } catch {
    return false;
  }
}
