import type { PaneDisplay } from '../../panes/pane.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { TextStreamRenderer } from '#terminal/text-stream';

/**
 * Emits new text after each output event. For a slow reader, emits the accumulated text once the stream has drained.
 */
async function streamText(call: Call<'peek'>, terminal: PaneDisplay): Promise<void> {
  const { pane, screen } = terminal;
  const renderer = new TextStreamRenderer(screen, call.params.lines ?? screen.size.rows, call.params.from);
  let hasSent = false;
  let waiting: Promise<void> | undefined;
  const sendNewText = (): void => {
    if (waiting) return;
    const text = renderer.readNewText();
    // The first message carries the start position, even if it has no text.
    if (text || !hasSent) void call.emit({ text, id: pane.spec.id, place: renderer.position });
    hasSent = true;
    if (!call.stream.isBackedUp || call.signal.aborted) return;
    waiting = call.stream.waitUntilCaughtUp().then(() => {
      waiting = undefined;
      if (!call.signal.aborted) sendNewText();
    });
  };
  terminal.on('output', sendNewText);
  sendNewText();
  await pane.waitUntil(() => !pane.isAlive, call.signal);
  terminal.off('output', sendNewText);
  // Sending the accumulated text may cause backpressure again, but nothing remains to send.
  await waiting;
  renderer.dispose();
}

export const peekMethod = defineMethod({
  name: 'peek',
  permission: ({ follow }) => (follow ? 'watch' : 'read'),
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const terminal = pane.driver.display;
    const paneInfo = { host: call.hostName, name: pane.spec.name };
    if (call.params.follow) {
      await streamText(call, terminal);
      return { ...paneInfo, lines: [] };
    }
    if (call.params.lines !== undefined) return { ...paneInfo, lines: terminal.screen.getLastLines(call.params.lines) };
    const rows = terminal.screen.getVisibleLines();
    return { ...paneInfo, lines: rows.slice(0, rows.findLastIndex(Boolean) + 1) };
  },
});
