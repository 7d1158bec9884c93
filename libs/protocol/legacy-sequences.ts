import type { StatusReport } from './status-report.ts';

// Parsers for the status sequences that predate OSC 7501. Each takes the text after the sequence's number.

/** `9;1` to `9;12` are ConEmu commands, not notifications. */
const CONEMU_COMMAND = /^([1-9]|1[0-2])(;|$)/;

export function parseOsc9Notification(text: string): string | undefined {
  return CONEMU_COMMAND.test(text) ? undefined : text || undefined;
}

/** OSC 9;4, as a report on the root record. */
export function parseOsc9Progress(text: string): StatusReport | undefined {
  const [, mode, amount] = /^4;([0-4])(?:;(\d*))?;?$/.exec(text) ?? [];
  if (mode === undefined) return undefined;
  if (mode === '0') return { id: '', state: 'clear' };
  if (mode === '2') return { id: '', state: 'error' };
  const hasProgress = mode !== '3' && amount && Number(amount) <= 100;
  return { id: '', state: 'working', ...(hasProgress && { progress: Number(amount) }) };
}

export function parseOsc777(text: string): string | undefined {
  const [command, title, ...body] = text.split(';');
  return command === 'notify' ? [title, body.join(';')].filter(Boolean).join(': ') || undefined : undefined;
}

export interface KittyNotificationPart {
  id: string;
  part: 'title' | 'body' | 'other';
  text: string;
  isLast: boolean;
}

/** Parses OSC 99. Undefined for a query or a close request, which display nothing. */
export function parseOsc99(text: string): KittyNotificationPart | undefined {
  const separator = text.indexOf(';');
  if (separator < 0) return undefined;
  const keys = new Map(
    text
      .slice(0, separator)
      .split(':')
      .map((pair) => [pair[0], pair[1] === '=' ? pair.slice(2) : undefined]),
  );
  const type = keys.get('p') ?? 'title';
  if (['?', 'close', 'alive'].includes(type)) return undefined;
  const payload = text.slice(separator + 1);
  return {
    id: keys.get('i') ?? '',
    part: type === 'title' || type === 'body' ? type : 'other',
    text: keys.get('e') === '1' ? Buffer.from(payload, 'base64').toString() : payload,
    isLast: keys.get('d') !== '0',
  };
}

export type ShellMark =
  | { type: 'prompt' }
  | { type: 'command' }
  | { type: 'command_ended'; code?: number }
  /** VS Code's 633;E, which names the command that is about to run. */
  | { type: 'command_line'; line: string };

/** OSC 133 and 633. */
export function parseShellMark(text: string): ShellMark | undefined {
  const [letter, argument = ''] = text.split(';', 2);
  if (letter === 'A') return { type: 'prompt' };
  if (letter === 'C') return { type: 'command' };
  if (letter === 'D') return { type: 'command_ended', code: /^\d{1,9}$/.test(argument) ? Number(argument) : undefined };
  if (letter !== 'E' || !argument) return undefined;
  const unescape = (_: string, hex?: string): string => (hex ? String.fromCharCode(Number.parseInt(hex, 16)) : '\\');
  return { type: 'command_line', line: argument.replace(/\\(?:\\|x([0-9a-f]{2}))/gi, unescape) };
}
