// Runs in a pane, as the parent of Codex's TUI. The TUI's built-in app server accepts no second client. So this program
// gives the TUI a socket for `--remote`, and relays each connection to a `codex app-server` on stdio.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { type WebSocket, WebSocketServer } from 'ws';
import { getSocketPeer } from '../../system/platform.ts';
import { readAncestry } from '../../system/processes.ts';
import { tryParseJson } from '../../system/small-file.ts';
import type { ProxyOptions } from '../codex-flags.ts';
import { CodexSession } from './codex-session.ts';
import { FleetConnection } from './fleet-connection.ts';

/** After the end of its stdin, a server writes its rollout and runs the user's last hooks. */
const SERVER_EXIT_TIMEOUT_MS = 3000;
const MAX_STDERR_LENGTH = 4000;
/** As in a shell, for a program that cannot be executed. */
const EXEC_FAILURE_CODE = 127;

const [optionsJson = '', program = '', ...tuiArgs] = process.argv.slice(2);
const { serverArgs, threadParams } = JSON.parse(optionsJson) as ProxyOptions;
const servers = new Set<ChildProcess>();
let connection: FleetConnection | undefined;
let serverFailure = '';

/** Calls `onLine` for each line of the server's stdout. Only LF ends a line. */
function readLines({ stdout }: ChildProcess, onLine: (line: string) => void): void {
  let incompleteLine = '';
  stdout?.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = chunk.split('\n');
    lines[0] = incompleteLine + lines[0];
    incompleteLine = lines.pop() ?? '';
    for (const line of lines) onLine(line);
  });
}

function relayConnection(socket: WebSocket): void {
  // In its own session, the server gets no signal from the terminal.
  const server = spawn(program, serverArgs, { detached: true });
  const writeToServer = (message: object): void => void server.stdin.write(`${JSON.stringify(message)}\n`);
  const session: CodexSession = new CodexSession(
    {
      writeToServer,
      post: (event) => connection?.post(event),
      onThreadOpened: () => ((connection ??= new FleetConnection(session.operations)).operations = session.operations),
    },
    connection ? {} : threadParams,
  );
  let stderr = '';
  servers.add(server);
  server.stdin.on('error', () => {});
  server.stderr.on('data', (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-MAX_STDERR_LENGTH)));
  server.on('error', ({ message }) => (stderr = message));
  server.on('close', (code) => {
    servers.delete(server);
    if (code !== 0) serverFailure = stderr;
    session.onClose();
    socket.close();
  });
  readLines(server, (line) => {
    if (session.onServerMessage(tryParseJson(line) ?? {})) socket.send(line);
  });
  socket.on('message', (data: Buffer) => {
    const message = session.onTuiMessage(tryParseJson(data.toString()) ?? {});
    if (message) writeToServer(message);
  });
  socket.on('error', () => {}).on('close', () => server.stdin.end());
}

async function runTui(socketPath: string): Promise<[code: number | null, signal: NodeJS.Signals | null]> {
  const listener = createServer().listen(socketPath);
  await once(listener, 'listening');
  const flagIndex = tuiArgs.includes('--') ? tuiArgs.indexOf('--') : tuiArgs.length;
  const tui = spawn(program, tuiArgs.toSpliced(flagIndex, 0, '--remote', `unix://${socketPath}`), { stdio: 'inherit' });
  // A client could approve requests. Tools descend from the server, so neither they nor other panes pass this check.
  const isTui = (socket: Socket): boolean =>
    readAncestry(getSocketPeer(socket).pid ?? 0).some(({ pid }) => pid === tui.pid);
  listener.prependListener('connection', (socket) => isTui(socket) || socket.destroy());
  new WebSocketServer({ server: listener, maxPayload: 0 }).on('connection', relayConnection);
  // The terminal sends these two to the TUI as well.
  for (const signal of ['SIGINT', 'SIGQUIT']) process.on(signal, () => {});
  for (const signal of ['SIGHUP', 'SIGTERM'] as const) process.on(signal, () => tui.kill(signal));
  return (await once(tui, 'exit')) as [number | null, NodeJS.Signals | null];
}

async function main(): Promise<void> {
  // TMPDIR may be too long for a socket address. A confined pane has a private /tmp.
  const directory = mkdtempSync('/tmp/fleet-');
  const [code, signal] = await runTui(join(directory, 'codex')).finally(() => rmSync(directory, { recursive: true }));
  const timeout = { signal: AbortSignal.timeout(SERVER_EXIT_TIMEOUT_MS) };
  for (const server of servers) server.stdin?.end();
  await Promise.allSettled([...servers].map((server) => once(server, 'close', timeout)));
  if (code) process.stderr.write(serverFailure);
  if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
  process.exit(code ?? 1);
}

main().catch(({ message }: Error) => {
  process.stderr.write(`${message}\n`);
  process.exit(EXEC_FAILURE_CODE);
});
