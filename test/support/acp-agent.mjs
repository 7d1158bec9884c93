// A scripted agent on the official ACP SDK, which validates what fleet sends. The first word of a prompt selects the
// behavior. Each start and each prompt is appended to `agent.log` in the working directory.
import { appendFileSync, closeSync, existsSync, writeSync } from 'node:fs';
import { Readable, Writable } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import { agent, ndJsonStream, PROTOCOL_VERSION } from '@agentclientprotocol/sdk';

const PERMISSION_OPTIONS = [
  { optionId: 'always', name: 'Always', kind: 'allow_always' },
  { optionId: 'once', name: 'Once', kind: 'allow_once' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
];

const appendLog = (line) => appendFileSync('agent.log', `${line}\n`);
const waitForever = () => new Promise(() => setInterval(() => {}, 1000));
let cancelTurn = () => {};

function sendText(client, sessionId, text) {
  const update = { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } };
  return client.notify('session/update', { sessionId, update });
}

async function runTurn({ params: { sessionId, prompt }, client }) {
  const [{ text }] = prompt;
  const [command, argument] = text.split(' ');
  const say = (reply) => sendText(client, sessionId, reply);
  appendLog(`prompt ${text}`);
  if (command === 'ask') {
    const toolCall = { toolCallId: 'call', kind: 'execute', title: 'make' };
    const request = { sessionId, toolCall, options: PERMISSION_OPTIONS };
    const { outcome } = await client.request('session/request_permission', request);
    await say(`selected ${outcome.optionId}`);
  } else if (command === 'count') {
    // Counts until the file `argument` exists.
    for (let index = 0; !existsSync(argument); index++) await Promise.all([say(`${index} `), delay(20)]);
  } else if (command === 'hold') {
    await new Promise((resolve) => (cancelTurn = resolve));
    return { stopReason: 'cancelled' };
  } else if (command === 'exit') {
    writeSync(2, 'out of memory\n');
    process.exit(Number(argument));
  } else if (command === 'malformed') {
    process.stdout.write('not json\n');
    await waitForever();
  } else if (command === 'oversized') {
    process.stdout.write('x'.repeat(17 * 1024 * 1024));
    await waitForever();
  } else await say(`echo ${text}`);
  return { stopReason: 'end_turn' };
}

appendLog('start');
if (existsSync('close-stdin')) closeSync(0);
if (existsSync('close-stdin') || existsSync('silent')) await waitForever();
writeSync(2, 'a warning on stderr\n');
agent()
  .onRequest('initialize', () => ({ protocolVersion: PROTOCOL_VERSION, agentCapabilities: { loadSession: true } }))
  .onRequest('session/new', () => ({ sessionId: 'session-1' }))
  .onRequest('session/load', ({ params: { sessionId }, client }) => {
    appendLog(`load ${sessionId}`);
    // Like Gemini, it sends the history after the response.
    setImmediate(() => sendText(client, sessionId, 'history'));
    return {};
  })
  .onRequest('session/prompt', runTurn)
  .onNotification('session/cancel', () => cancelTurn())
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
