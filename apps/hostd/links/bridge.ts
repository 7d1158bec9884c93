import { FleetError } from '#protocol/errors';
import { encodeFrame } from '#protocol/frames';
import { connectToDaemon } from '#protocol/local-daemon';
import { requestHandover } from './transport/install/daemon-handover.ts';
import { LINK_MARKER } from './transport/marker.ts';

/** `fleet-hostd link`: connects stdin and stdout, which a remote daemon holds, to the local daemon's socket. */
async function runBridge(): Promise<void> {
  try {
    if (process.argv.includes('--take-over')) await requestHandover();
    const socket = await connectToDaemon();
    const exit = (): never => process.exit(0);
    process.stdout.on('error', exit).write(LINK_MARKER);
    // 'close' follows the error. The daemon's last frames, such as the close reason, must still be flushed.
    socket.on('error', () => {}).on('close', () => process.stdout.write('', exit));
    socket.write(encodeFrame(['bridge', { ...process.env }]));
    process.stdin.pipe(socket).pipe(process.stdout);
  } catch (cause) {
    const error = FleetError.from(cause);
    process.stderr.write(`${error.message}. ${error.hint}\n`);
    process.exitCode = error.exitCode;
  }
}

void runBridge();
