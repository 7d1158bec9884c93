import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { installEventAgent } from '../support/event-agent.ts';
import { TestHost } from '../support/test-host.ts';
import { compareWithPeer, defineBenchmark, measureElapsedMs, range } from './statistics.ts';
import { timeCommand } from './tools.ts';

const BATCH_SIZE = 100;
const TARGET_LATENCY_MS = 20;

/** Returns a host whose pane `job` has `eventCount` stored events, the last of which is a message. */
async function createConversation(eventCount: number) {
  const host = new TestHost();
  const { emit } = installEventAgent(host);
  await host.runOrThrow('run', '--name', 'job', '--agent', 'pi', 'go');
  await emit({ type: 'state', state: 'working' });
  const createEvent = (index: number) =>
    index % BATCH_SIZE === BATCH_SIZE - 1
      ? ({ type: 'agent_message', id: `${index}`, text: `message ${index}` } as const)
      : ({ type: 'agent_message_chunk', text: `delta ${index} ` } as const);
  for (const batch of range(eventCount / BATCH_SIZE))
    await emit(...range(BATCH_SIZE).map((index) => createEvent(batch * BATCH_SIZE + index)));
  await emit({ type: 'state', state: 'done' });
  await host.runOrThrow('wait', 'job');
  return { host, emit };
}

defineBenchmark('an event to a follower', async () => {
  const { host, emit } = await createConversation(BATCH_SIZE);
  const follower = host.spawn(['fleet', 'transcript', 'job', '--follow', '--json']);
  const lines = createInterface(follower.stdout)[Symbol.asyncIterator]();
  await lines.next();
  const timeEvent = async (round: number) => {
    await delay(50);
    return measureElapsedMs(async () => {
      await emit({ type: 'agent_message', text: `round ${round}.` });
      while (!(await lines.next()).value.includes(`round ${round}.`));
    });
  };
  const options = { rounds: 101, unit: 'ms', peer: 'the target' };
  await compareWithPeer('An event, to `transcript --follow`', options, timeEvent, async () => TARGET_LATENCY_MS);
});

defineBenchmark('the last message', async () => {
  const [long, short] = [await createConversation(100_000), await createConversation(100)];
  const timeLast =
    ({ host }: typeof long) =>
    () =>
      timeCommand(host, 'fleet transcript job --last');
  const options = { rounds: 31, unit: 'ms', peer: 'on 100 events' };
  await compareWithPeer('`transcript --last` on 100,000 events', options, timeLast(long), timeLast(short));
});
