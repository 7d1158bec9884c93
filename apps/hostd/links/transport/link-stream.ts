import type { FleetError } from '#protocol/errors';
import { createMarkerScanner } from './marker-scanner.ts';
import { INSTALL_MARKER, LINK_MARKER } from './marker.ts';
import { ProgramStream } from './program-stream.ts';
import { parseRemoteFailure } from './remote-command.ts';

/**
 * The remote command's stream, without the output before the marker. Emits `linked` at the marker. Before that it may
 * emit `install`, and then `acks` with the number of bytes that the installer has printed.
 */
export class LinkStream extends ProgramStream {
  private readonly scanForLink = createMarkerScanner(LINK_MARKER);
  private readonly scanForInstall = createMarkerScanner(INSTALL_MARKER);
  private stage: 'login' | 'installing' | 'linked' = 'login';

  protected override receive(chunk: Buffer): void {
    if (this.stage === 'linked') return super.receive(chunk);
    const scan = this.scanForLink(chunk);
    if (scan.state === 'overflow') {
      this.destroy(this.createError('printed too much that is not from fleet'));
    } else if (scan.state === 'found') {
      this.stage = 'linked';
      this.stderrTail = '';
      this.emit('linked');
      if (scan.rest.length > 0) super.receive(scan.rest);
    } else if (this.stage === 'installing') {
      this.emit('acks', chunk.length);
    } else if (this.scanForInstall(chunk).state === 'found') {
      this.stage = 'installing';
      this.emit('install');
    }
  }

  protected override explainEnd(failure: string | undefined): FleetError | undefined {
    if (this.stage === 'linked') return super.explainEnd(failure);
    return parseRemoteFailure(this.stderrTail) ?? super.explainEnd(failure ?? 'ended before fleet-hostd answered');
  }
}
