import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { FleetError } from '#protocol/errors';
import type { DialContext, Prompter } from './transport/dial-context.ts';
import { uploadRelease } from './transport/install/release.ts';
import { formatStderrTail } from './transport/stderr-tail.ts';
import { INTERACTIVE_DIAL_TIMEOUT_MS, DIAL_TIMEOUT_MS } from './transport/limits.ts';
import { LinkStream } from './transport/link-stream.ts';
import { startLocalProgram } from './transport/local-program.ts';
import type { Program } from './transport/program-stream.ts';
import { type InstallMode, buildRemoteCommand } from './transport/remote-command.ts';
import { startOverSsh } from './transport/ssh/exec.ts';

export const routeSchema = z.union([
  z.object({ via: z.string().trim().min(1) }),
  z.object({ destination: z.string().min(1), sshConfig: z.string().min(1).optional() }),
]);
export type Route = z.infer<typeof routeSchema>;

export interface DialOptions extends Partial<Pick<DialContext, 'prompter' | 'acceptKeys' | 'onProgress'>> {
  /** The complete environment of every program that the dial runs, including PATH, HOME and SSH_AUTH_SOCK. */
  env: Record<string, string>;
  fallbackKnownHosts: string;
  install?: InstallMode;
  /** The reason why an earlier dial needed the system ssh. If set, ssh2 is not tried. */
  systemSshReason?: string;
  /** Aborts the dial, or closes the resulting stream. */
  signal: AbortSignal;
}

export interface DialResult {
  /** The stdin of `fleet-hostd link`, and its stdout after the marker. */
  stream: Duplex;
  /** The feature that ssh2 lacks, if the link uses the system ssh. */
  systemSshReason: string | undefined;
  hasInstalled: boolean;
}

/** Starts `fleet-hostd link` on the host that `route` leads to. */
export function dial(route: Route, options: DialOptions): Promise<DialResult> {
  const { signal, prompter } = options;
  return new Promise((resolve, reject) => {
    const lifetime = new AbortController();
    const dialing = new AbortController();
    let stream: LinkStream | undefined;
    let deadline: NodeJS.Timeout | undefined;
    let hasInstalled = false;

    const restartDeadline = (): void => {
      clearTimeout(deadline);
      const timeoutMs = prompter ? INTERACTIVE_DIAL_TIMEOUT_MS : DIAL_TIMEOUT_MS;
      if (!dialing.signal.aborted)
        deadline = setTimeout(() => failDial(createTimeoutError(route, stream, timeoutMs)), timeoutMs);
    };
    const failDial = (reason: unknown): void => {
      reject(FleetError.from(reason));
      signal.removeEventListener('abort', cancel);
      stream?.destroy();
      // The order matters: an ssh that outlives its unanswered prompt sends an empty password, which counts as a failed
      // login.
      lifetime.abort();
      dialing.abort();
    };
    const cancel = (): void => failDial(new FleetError('disconnected', 'the dial was cancelled', 'Try again.'));
    if (signal.aborted) return cancel();
    signal.addEventListener('abort', cancel);
    dialing.signal.addEventListener('abort', () => clearTimeout(deadline));
    restartDeadline();

    const askWithoutDeadline: Prompter['ask'] = (question) => {
      clearTimeout(deadline);
      return prompter!.ask(question).finally(restartDeadline);
    };
    const context: DialContext = {
      env: options.env,
      signal: lifetime.signal,
      settled: dialing.signal,
      prompter: prompter && { ask: askWithoutDeadline },
      acceptKeys: options.acceptKeys ?? [],
      fallbackKnownHosts: options.fallbackKnownHosts,
      onProgress(text) {
        restartDeadline();
        options.onProgress?.(text);
      },
      forwardOutput(output) {
        const text = prompter && !dialing.signal.aborted && formatStderrTail(String(output));
        if (text) options.onProgress?.(text);
      },
      fail: failDial,
    };

    startLinkProgram(route, options, context)
      .then(async ({ program, systemSshReason }) => {
        const link = (stream = new LinkStream(program).once('error', failDial).once('close', cancel));
        link.once('install', () => {
          // A release is uploaded only if the owner requested an installation.
          hasInstalled = (options.install ?? 'never') !== 'never';
          if (hasInstalled) uploadRelease(link, context.onProgress).catch(failDial);
        });
        await once(link, 'linked', { signal: lifetime.signal });
        dialing.abort();
        resolve({ stream: link, systemSshReason, hasInstalled });
      })
      .catch(failDial);
  });
}

async function startLinkProgram(
  route: Route,
  { install = 'never', systemSshReason }: DialOptions,
  context: DialContext,
): Promise<{ program: Program; systemSshReason?: string }> {
  const command = buildRemoteCommand(install);
  if ('destination' in route) return startOverSsh({ ...route, systemSshReason }, command, context);
  const via = {
    name: 'the via command',
    hint: 'Check that it runs a shell command given as one more argument, without a prompt or a terminal.',
    file: '/bin/sh',
    args: ['-c', `${route.via.trim()} "$1"`, 'sh', command],
  };
  const program = await startLocalProgram(via, context);
  program.stderr.on('data', context.forwardOutput);
  return { program };
}

function createTimeoutError(route: Route, stream: LinkStream | undefined, timeoutMs: number): FleetError {
  const message = `timed out after ${timeoutMs / 1000} s`;
  if (stream) return stream.createError(`${message} without an answer from fleet-hostd`);
  const target = 'destination' in route ? route.destination : route.via;
  return new FleetError(
    'unreachable',
    `connecting to ${target} ${message}`,
    'Check the network and that the host is up.',
  );
}
