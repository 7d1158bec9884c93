import { once } from 'node:events';
import type { PaneTerminal } from './pane-terminal.ts';

/** Gemini treats an Enter that directly follows a paste as part of it. */
const IDLE_MS = 150;
/** Bounds the wait for a screen with an animation. */
const IDLE_TIMEOUT_MS = 1000;
/** How long an agent may take to echo input, and then to act on it. */
export const RESPONSE_TIMEOUT_MS = 5000;
/** Shorter, because an arbitrary program may never acknowledge input. */
export const PROGRAM_RESPONSE_TIMEOUT_MS = 500;
const MAX_ENTER_PRESSES = 3;
const ENTER = Buffer.from('\r');

/** The number of trailing letters that identify a text on the screen. */
const SUFFIX_LENGTH = 12;
const CONTROL_CHARACTERS = /[^\P{Cc}\n\r\t]/gu;

const extractLetters = (text: string): string => text.replace(/[^\p{L}\p{N}]/gu, '').toLowerCase();
const getScreenLetters = ({ screen }: PaneTerminal): string => extractLetters(screen.getVisibleLines().join(''));

export const stripControlCharacters = (text: string): string => text.replace(CONTROL_CHARACTERS, '');

/** Removes control characters, so that `text` cannot end the paste early. */
export function toBracketedPaste(text: string): Buffer {
  return Buffer.from(`\x1b[200~${stripControlCharacters(text).replace(/\r?\n/g, '\r')}\x1b[201~`);
}

/** Resolves when output has stopped, for example after a completion menu has opened or closed. */
async function waitUntilIdle(terminal: PaneTerminal): Promise<void> {
  const deadline = performance.now() + IDLE_TIMEOUT_MS;
  while ((await hasOutputWithin(terminal, IDLE_MS)) && performance.now() < deadline);
}

function hasOutputWithin(terminal: PaneTerminal, timeoutMs: number): Promise<boolean> {
  return once(terminal, 'output', { signal: AbortSignal.timeout(timeoutMs) }).then(
    () => true,
    () => false,
  );
}

/** The idle period starts at the first output, because a busy program reads its input late. */
export async function writeAndWaitForIdle(terminal: PaneTerminal, bytes: Buffer): Promise<void> {
  const firstOutput = hasOutputWithin(terminal, RESPONSE_TIMEOUT_MS);
  await terminal.writeInput(bytes);
  await firstOutput;
  await waitUntilIdle(terminal);
}

/**
 * Like `writeAndWaitForIdle`, for an agent that may redraw for other reasons: waits for `text` or its placeholder to
 * appear.
 */
export async function pasteAndWaitForEcho(terminal: PaneTerminal, text: string): Promise<void> {
  const suffix = extractLetters(text).slice(-SUFFIX_LENGTH);
  if (!suffix) return writeAndWaitForIdle(terminal, toBracketedPaste(text));
  // Uses the text after the last occurrence, because the same words may already be higher on the screen.
  const getEchoMarkers = (): string => {
    const screen = getScreenLetters(terminal);
    return [suffix, 'paste']
      .map((marker) => (screen.includes(marker) ? screen.slice(screen.lastIndexOf(marker)) : ''))
      .join();
  };
  const before = getEchoMarkers();
  await terminal.writeInput(toBracketedPaste(text));
  await terminal.waitForOutput(() => getEchoMarkers() !== before, AbortSignal.timeout(RESPONSE_TIMEOUT_MS));
  await waitUntilIdle(terminal);
}

/**
 * Presses Enter, and returns whether the turn began. An agent under CPU load can drop the key or treat it as a line
 * break, so it is retried if the screen text did not change, or if `isStillDraft`.
 */
export async function pressEnterAndWaitForTurn(
  terminal: PaneTerminal,
  { hasBegun, mayEnter, isStillDraft }: Record<'hasBegun' | 'mayEnter' | 'isStillDraft', () => boolean>,
): Promise<boolean> {
  const before = getScreenLetters(terminal);
  for (let pressCount = 1; ; pressCount++) {
    await terminal.writeInput(ENTER);
    if (await terminal.pane.waitUntil(hasBegun, AbortSignal.timeout(RESPONSE_TIMEOUT_MS))) return true;
    const isUnchanged = pressCount === 1 && getScreenLetters(terminal) === before;
    if (pressCount === MAX_ENTER_PRESSES || !(isUnchanged || isStillDraft()) || !mayEnter()) return false;
  }
}

/**
 * For any program except a built-in agent. Multi-line text is sent as a bracketed paste if that mode is on, so that no
 * line executes separately. `mayEnter` is checked after the paste. Returns whether Enter was pressed.
 */
export async function writeToProgram(terminal: PaneTerminal, text: string, mayEnter: () => boolean): Promise<boolean> {
  const isProse = text.includes('\n') || terminal.pane.spec.program.agent !== undefined;
  const isPaste = isProse && text !== '' && terminal.screen.bracketedPaste && stripControlCharacters(text) === text;
  await (isPaste ? writeAndWaitForIdle(terminal, toBracketedPaste(text)) : terminal.writeInput(Buffer.from(text)));
  if (!mayEnter()) return false;
  await terminal.writeInput(ENTER);
  return true;
}
