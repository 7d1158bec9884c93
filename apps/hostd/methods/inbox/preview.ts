import { setTimeout as delay } from 'node:timers/promises';
import { MAX_PREVIEW_ROW_LENGTH } from '#protocol/methods/inbox';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';

/** About 12 frames per second: this looks live, and needs little bandwidth over a link. */
const FRAME_INTERVAL_MS = 80;

export const previewMethod = defineMethod({
  name: 'preview',
  permission: 'watch',
  locate: routeToPane,
  async handle(call) {
    const { signal, stream } = call;
    const pane = call.getPane();
    let resolveChange = (): void => {};
    const onChange = (): void => resolveChange();
    pane.on('changed', onChange);
    signal.addEventListener('abort', onChange);

    // Continues after the pane exits, so that a resumed pane is shown.
    for (let sent: string[] = []; !signal.aborted;) {
      const changed = new Promise<void>((resolve) => (resolveChange = resolve));
      // `resume` may have replaced the driver.
      const { display } = pane.driver;
      display.on('output', onChange).on('redrawn', onChange);
      const rows = display.screen.getStyledLines().map((row) => row.slice(0, MAX_PREVIEW_ROW_LENGTH));
      const changedRows = rows.map((row, rowIndex) => (row === sent[rowIndex] ? null : row));
      if (rows.length !== sent.length || changedRows.some((row) => row !== null)) await call.emit(changedRows);
      sent = rows;
      await Promise.all([changed, stream.waitUntilCaughtUp(), delay(FRAME_INTERVAL_MS)]);
      display.off('output', onChange).off('redrawn', onChange);
    }
    pane.off('changed', onChange);
    return {};
  },
});
