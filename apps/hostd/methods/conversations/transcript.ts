import type { TranscriptEvent } from '#protocol/conversation';
import { FleetError } from '#protocol/errors';
import { type Pane, waitForCondition } from '../../panes/pane.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import type { EventCursor } from '../../storage/event-log.ts';

/** An agent may report the end of a turn this long before it writes the final message to its transcript file. */
const FINAL_MESSAGE_DELAY_MS = 2000;

/** Makes `fleet wait` followed by `fleet transcript` include the turn's final message. */
async function waitForFinalMessage(pane: Pane): Promise<void> {
  await pane.monitors.agentEvents.readPendingRecords();
  const { state, since } = pane.view;
  const timeoutMs = Math.min(since + FINAL_MESSAGE_DELAY_MS - Date.now(), FINAL_MESSAGE_DELAY_MS);
  if (state !== 'done' || timeoutMs <= 0 || !pane.agent) return;
  const hasMessage = (): boolean => !pane.isAlive || pane.status.turn.said !== undefined;
  await waitForCondition({ status: pane }, hasMessage, AbortSignal.timeout(timeoutMs));
}

const isDelta = ({ type }: TranscriptEvent): boolean => type.endsWith('_chunk');

async function emitEvents(call: Call<'transcript'>, pane: Pane, cursor: EventCursor): Promise<void> {
  const { follow, before = Infinity } = call.params;
  while (!call.signal.aborted && cursor.after + 1 < before) {
    const events = await pane.eventLog.readNext(cursor);
    if (events.length === 0) return;
    await call.emit({
      id: pane.spec.id,
      events: events.filter((each) => each.sequence < before && (follow || !isDelta(each))),
    });
  }
}

async function followEvents(call: Call<'transcript'>, pane: Pane, cursor: EventCursor): Promise<void> {
  const { eventLog } = pane;
  let hasNewEvents = false;
  const onAppended = (): void => void (hasNewEvents = true);
  eventLog.on('appended', onAppended);
  try {
    while (pane.isAlive && !call.signal.aborted) {
      hasNewEvents = false;
      await emitEvents(call, pane, cursor);
      await waitForCondition({ appended: eventLog, changed: pane }, () => hasNewEvents || !pane.isAlive, call.signal);
    }
  } finally {
    eventLog.off('appended', onAppended);
  }
}

export const transcriptMethod = defineMethod({
  name: 'transcript',
  permission: ({ follow }) => (follow ? 'watch' : 'read'),
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const { name, program } = pane.spec;
    if (program.agent === undefined)
      throw new FleetError(
        'unsupported',
        `${name} was not started as an agent, so it has no transcript`,
        `\`fleet peek ${name}\` prints its screen.`,
      );
    const { follow, last, after, before, tail } = call.params;
    const tailStart = tail === undefined ? undefined : await pane.eventLog.createTailCursor(tail);
    const cursor = tailStart?.cursor ?? { after };
    const range = tailStart && { after: cursor.after, last: tailStart.last };
    // Gives the client the pane's id, even if there is no event yet.
    if (follow || range) await call.emit({ id: pane.spec.id, events: [], range });
    if (follow && before === undefined) await followEvents(call, pane, cursor);
    await waitForFinalMessage(pane);
    if (!last) await emitEvents(call, pane, cursor);
    return { last: (last && pane.eventLog.readLastMessage()) || null };
  },
});
