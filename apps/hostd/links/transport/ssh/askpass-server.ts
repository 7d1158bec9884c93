import { randomUUID } from 'node:crypto';
import { addAbortListener, once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { z } from 'zod';
import { FleetError } from '#protocol/errors';
import { PROGRAMS } from '#protocol/paths';
import { withSocketPath } from '#protocol/socket-path';
import type { DialContext } from '../dial-context.ts';

/** ssh's own prompts are at most 1 KiB. */
const MAX_REQUEST_CHARS = 16 * 1024;

/** `kind` is SSH_ASKPASS_PROMPT: "none" for a notice, and "confirm" for a question that takes yes or no. */
const requestSchema = z.object({ token: z.string(), text: z.string(), kind: z.string().optional() });
export type AskpassPrompt = Omit<z.infer<typeof requestSchema>, 'token'>;

async function readRequest(socket: Socket): Promise<z.infer<typeof requestSchema>> {
  let json = '';
  for await (const text of socket.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
    json += text as string;
    if (json.length > MAX_REQUEST_CHARS) break;
  }
  return requestSchema.parse(JSON.parse(json));
}

/**
 * Serves ssh's prompts until the dial ends, and returns the variables that direct ssh to this server. An answer reaches
 * ssh through this socket and a pipe, never through a file. The token prevents other programs from sending prompts.
 */
export async function serveAskpass(
  answerPrompt: (prompt: AskpassPrompt) => Promise<string>,
  context: DialContext,
): Promise<Record<string, string>> {
  context.settled.throwIfAborted();
  const directory = mkdtempSync(join(tmpdir(), 'fleet-ssh-'));
  const path = join(directory, 'askpass');
  const token = randomUUID();

  async function serve(socket: Socket): Promise<void> {
    socket.on('error', () => {});
    addAbortListener(context.settled, () => socket.destroy());
    const request = await readRequest(socket).catch(() => {});
    if (request?.token === token) socket.end(`${await answerPrompt(request)}\n`);
    else socket.destroy();
  }

  const server = createServer({ allowHalfOpen: true }, (socket) => {
    serve(socket).catch((error: unknown) => context.fail(FleetError.from(error)));
  });
  addAbortListener(context.settled, () => {
    server.close();
    rmSync(directory, { recursive: true, force: true });
  });
  withSocketPath(path, (socketPath) => server.listen(socketPath));
  await once(server, 'listening', { signal: context.settled });
  return {
    SSH_ASKPASS: join(dirname(PROGRAMS.hostd), 'askpass.cjs'),
    SSH_ASKPASS_REQUIRE: 'force',
    // OpenSSH before 8.4 uses SSH_ASKPASS only if DISPLAY is set.
    DISPLAY: context.env.DISPLAY || 'none',
    PATH: [context.env.PATH, dirname(process.execPath)].filter(Boolean).join(delimiter),
    FLEET_ASKPASS_SOCKET: path,
    FLEET_ASKPASS_TOKEN: token,
  };
}
