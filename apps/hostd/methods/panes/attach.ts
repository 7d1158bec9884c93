import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { createProtocolError } from '#protocol/framing';
import { METHODS } from '#protocol/methods';
import type { PaneView } from '#protocol/views';
import type { Pane } from '../../panes/pane.ts';
import { Viewer } from '../../panes/pty/viewer.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';

/** The rate at which other multiplexers report status to the outer terminal. */
const STATUS_INTERVAL_MS = 250;

/** Emits the pane's status on each change. A stalled viewer receives only the newest status. */
async function reportStatus(call: Call<'attach'>, pane: Pane): Promise<void> {
  const getStatusSummary = (): Pick<PaneView, 'state' | 'kind' | 'message' | 'agent'> => {
    const { state, kind, message, agent } = pane.view;
    return { state, kind, message, agent };
  };
  while (pane.isAlive && !call.signal.aborted) {
    const status = getStatusSummary();
    await call.emit({ status });
    await setTimeout(STATUS_INTERVAL_MS);
    await pane.waitUntil(() => !isDeepStrictEqual(getStatusSummary(), status), call.signal);
  }
}

export const attachMethod = defineMethod({
  name: 'attach',
  // A viewer's keys reach approval prompts, which no grant covers.
  permission: ({ readOnly }) => (readOnly ? 'watch' : 'owner'),
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const viewer = new Viewer(pane.driver.display, call.stream, {
      ...call.params,
      isOverLink: call.fromHostId !== undefined,
    });
    const result = await viewer.run(() => {
      void reportStatus(call, pane);
      call.stream.onMessage((message) => {
        const { data: input } = METHODS.attach.accepts.safeParse(message);
        if (!input) throw createProtocolError('malformed input from a viewer');
        return viewer.handleInput(input);
      });
    });
    await pane.saver.flush();
    return result;
  },
});
