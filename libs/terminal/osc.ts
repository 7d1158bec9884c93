/** Selects the OSC sequences that may reach a viewer's terminal: those with a one-time effect and no response. */

/** Base64 only: `?` would read the clipboard. */
const CLIPBOARD_WRITE = /^[cpqs0-7]*;[A-Za-z0-9+/=]*$/;
/** A leading number makes it a ConEmu command, some of which respond or run a program. */
const CONEMU_COMMAND = /^\d+(;|$)/;
/** The kitty metadata that requests no response. `a=report`, `c=1` and `p=?` all request one. */
const QUIET_METADATA = /^(|[deifnostuw]=[\w+/=.,-]*|p=(title|body|close)|a=-?focus|c=0)$/;

const OSC_OR_BELL = /\x1b\](\d+);[^\x07\x1b]*(?:\x07|\x1b\\)|\x07/g;

/** A C1 control, or a byte that is not UTF-8, could end the sequence early in a viewer's terminal. */
export function isCleanText(text: string): boolean {
  return !/[\p{Cc}\ufffd]/u.test(text);
}

export function isClipboardWrite(text: string): boolean {
  return CLIPBOARD_WRITE.test(text);
}

export function isQuietNotification(code: number, text: string): boolean {
  if (!isCleanText(text)) return false;
  if (code === 9) return !CONEMU_COMMAND.test(text);
  if (code === 777) return text.startsWith('notify;');
  const metadata = text.split(';', 1)[0]!.split(':');
  return code === 99 && metadata.every((pair) => QUIET_METADATA.test(pair));
}

/** Returns the last bell, clipboard write and notification of each kind in `forViewers`. Frames omit them. */
export function extractAlerts(forViewers: Buffer): Map<string, string> {
  const alerts = new Map<string, string>();
  if (!forViewers.includes(0x07) && !forViewers.includes('\x1b]')) return alerts;
  for (const [sequence, code = 'bell'] of forViewers.toString().matchAll(OSC_OR_BELL)) {
    // kitty's notifications come in parts.
    if (code !== '8') alerts.set(code, (code === '99' ? (alerts.get(code) ?? '') : '') + sequence);
  }
  return alerts;
}
