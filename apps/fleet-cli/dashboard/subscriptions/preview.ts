import type { DaemonClient } from '#client/daemon-client';
import { toPaneParams } from '#client/pane-params';
import { subscribe } from '#client/subscription';
import { FleetError } from '#protocol/errors';
import type { PaneSummary } from '#protocol/methods/inbox';
import { type Line, parseStyledLine } from '../terminal/line.ts';

/** Subscribes to the screen of one pane at a time. */
export class Preview {
  /** Undefined until the first screen arrives. The last screen is kept if the pane becomes unreachable. */
  lines: Line[] | undefined;
  failure: FleetError | undefined;
  private paneId: string | undefined;
  private client: DaemonClient | undefined;
  private unsubscribe: (() => void) | undefined;

  constructor(private readonly listener: { onScreen(): void; onFailure(pane: PaneSummary, error: FleetError): void }) {}

  setPane(pane: PaneSummary | undefined, daemon: DaemonClient | undefined): void {
    const client = pane && !pane.stale ? daemon : undefined;
    if (pane?.id === this.paneId && client === this.client) return;
    if (pane?.id !== this.paneId) this.lines = undefined;
    else if (pane && !client && !this.failure) {
      // The overview may report a disconnect before the preview stream does.
      this.listener.onFailure(pane, new FleetError('disconnected', `${pane.host} is unreachable`, ''));
    }
    this.unsubscribe?.();
    [this.paneId, this.client, this.failure] = [pane?.id, client, undefined];
    if (!pane || !client) return;
    this.unsubscribe = subscribe(client, 'preview', toPaneParams(pane), {
      onMessage: (rows) => {
        this.lines = rows.map((row, y) => (row === null ? (this.lines?.[y] ?? []) : parseStyledLine(row)));
        this.listener.onScreen();
      },
      onEnd: (error) => {
        this.failure = error;
        if (error) this.listener.onFailure(pane, error);
      },
    });
  }
}
