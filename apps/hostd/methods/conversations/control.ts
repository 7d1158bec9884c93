import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import { checkPromptSize, escapePrompt } from '../../agents/launch.ts';
import type { Pane } from '../../panes/pane.ts';
import { stripControlCharacters } from '../../panes/pty/input-injection.ts';
import { PtyDriver } from '../../panes/pty/pty-driver.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToPane } from '../../rpc/resolve-target.ts';
import { getSender, sendPrompt } from '../panes/send.ts';

/** An agent first terminates its running tool. */
const INTERRUPT_TIMEOUT_MS = 15_000;
const ESCAPE_KEY = Buffer.from('\x1b');

const isTurnRunning = ({ view: { state } }: Pane): boolean => state === 'working' || state === 'blocked';

/** For an operation that would cancel a running turn. */
export function requireBetweenTurns(pane: Pane): void {
  if (!isTurnRunning(pane)) return;
  const { name } = pane.spec;
  const hint = `Run \`fleet wait ${name}\` or \`fleet interrupt ${name}\` first.`;
  throw new FleetError('busy', `the turn of ${name} is running`, hint);
}

export function createUnsupportedError({ spec }: Pane, operation: string): FleetError {
  const { name, program } = spec;
  const message = `${program.agent ?? 'the program'} in ${name} does not support ${operation} through fleet`;
  return new FleetError('unsupported', message, `Use \`fleet attach ${name}\`.`);
}

/** Returns the driver of a pane whose built-in agent receives its keys. */
export function findKeyDriver({ driver, agent }: Pane): PtyDriver | undefined {
  const isAgentInForeground = driver instanceof PtyDriver && agent && driver.promptQueue.input.hasForegroundAgent();
  return isAgentInForeground ? driver : undefined;
}

export const interruptMethod = defineMethod({
  name: 'interrupt',
  permission: 'send',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    pane.requireAlive();
    if (pane.status.usageLimit) await pane.applyAndSave({ type: 'continuation_cancelled' });
    if (call.params.keepsTurn) return { was_running: false };
    const { channel } = pane;
    const driver = findKeyDriver(pane);
    if (!channel?.interrupt && !driver) throw createUnsupportedError(pane, 'interrupting a turn');
    if (!isTurnRunning(pane)) return { was_running: false };

    let hasTurnEnded = false;
    // Checked on each change, because a queued prompt starts the next turn at once.
    const turnEnd = pane.waitUntil(
      () => (hasTurnEnded ||= !isTurnRunning(pane)),
      AbortSignal.timeout(INTERRUPT_TIMEOUT_MS),
    );
    if (channel?.interrupt) await channel.interrupt();
    else
      await driver?.promptQueue.runSerialized(async () =>
        hasTurnEnded ? undefined : driver.terminal.writeInput(ESCAPE_KEY),
      );
    if (await turnEnd) return { was_running: true };
    const { name } = pane.spec;
    throw new FleetError(
      'busy',
      `the turn of ${name} still runs after ${INTERRUPT_TIMEOUT_MS / 1000} s`,
      `Check it with \`fleet peek ${name}\`.`,
    );
  },
});

export const steerMethod = defineMethod({
  name: 'steer',
  permission: 'send',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const { agent, channel } = pane;
    const { text, raw } = call.params;
    checkPromptSize(text);
    pane.requireAlive();
    const driver = agent?.steersByKeys ? findKeyDriver(pane) : undefined;
    if (!channel?.steer && !driver) throw createUnsupportedError(pane, 'steering a turn');
    if (!isTurnRunning(pane)) return sendPrompt(call, { text, raw }, true);
    const escapedText = agent ? escapePrompt(agent, { text: stripControlCharacters(text), raw }) : text;
    if (!channel?.steer && driver) return { delivery: await driver.promptQueue.steer(escapedText) };
    await channel?.steer?.(escapedText);
    return { delivery: 'sent' as const };
  },
});

/** Types the agent's own command, or queues it until the turn has ended. */
async function sendSlashCommand(
  call: Call<'conversation.compact' | 'conversation.model'>,
  text: string,
): Promise<Result<'send'>> {
  const options = { enter: true, toAgentOnly: true, ...getSender(call.caller) };
  const { delivery, reason } = await call.getPane().driver.promptQueue.send({ text, raw: true }, options);
  return { delivery, reason };
}

export const compactMethod = defineMethod({
  name: 'conversation.compact',
  permission: 'send',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const { instructions } = call.params;
    checkPromptSize(instructions ?? '');
    pane.requireAlive();
    const { channel } = pane;
    if (!channel?.compact) {
      const command = findKeyDriver(pane) && pane.agent?.slashCommands?.compact;
      if (!command) throw createUnsupportedError(pane, 'compaction');
      if (instructions && !pane.agent?.slashCommands?.takesCompactInstructions)
        throw createUnsupportedError(pane, 'instructions for a compaction');
      return sendSlashCommand(call, instructions ? `${command} ${instructions}` : command);
    }
    requireBetweenTurns(pane);
    await channel.compact(instructions);
    return { delivery: 'sent' as const };
  },
});

export const modelMethod = defineMethod({
  name: 'conversation.model',
  permission: 'send',
  locate: routeToPane,
  async handle(call) {
    const pane = call.getPane();
    const { model } = call.params;
    pane.requireAlive();
    const { channel } = pane;
    const command = findKeyDriver(pane) && pane.agent?.slashCommands?.model;
    if (!channel?.setModel && !command) throw createUnsupportedError(pane, 'changing the model');
    await channel?.setModel?.(model);
    // A limit may apply to one model only.
    if (pane.status.usageLimit) await pane.applyAndSave({ type: 'usage_limit_removed' });
    return channel?.setModel ? { delivery: 'sent' as const } : sendSlashCommand(call, `${command} ${model}`);
  },
});
