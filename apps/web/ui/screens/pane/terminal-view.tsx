import '@xterm/xterm/css/xterm.css';
import { FitAddon } from '@xterm/addon-fit';
import { Unicode11Addon } from '@xterm/addon-unicode11';
import { Terminal } from '@xterm/xterm';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import type { PaneParams } from '#client/pane-params';
import type { FleetError } from '#protocol/errors';
import { DEFAULT_HISTORY_LINES, MAX_CHUNK_BYTES, MAX_COLS, MAX_ROWS } from '#protocol/limits';
import type { Stream } from '#protocol/stream';
import { ErrorNotice } from '../../components/feedback.tsx';
import { keepSubscribed } from '../../connection/daemon.ts';

/** Matches focus and mouse reports, which a terminal sends even if no user is present. */
const TERMINAL_REPORT = /^\x1b\[([IO]$|<|M)/;
/** The keys that a touch keyboard lacks, as name, label and sequence. */
const EXTRA_KEYS = [
  ['Esc', 'Esc', '\x1b'],
  ['Tab', 'Tab', '\t'],
  ['Ctrl-C', 'Ctrl-C', '\x03'],
  ['Left', '←', '\x1b[D'],
  ['Down', '↓', '\x1b[B'],
  ['Up', '↑', '\x1b[A'],
  ['Right', '→', '\x1b[C'],
  ['Enter', '⏎', '\r'],
] as const;

function createTerminal(container: HTMLElement, readOnly: boolean): { terminal: Terminal; fitAddon: FitAddon } {
  const { fontFamily, backgroundColor: background, color: foreground } = getComputedStyle(container);
  const terminal = new Terminal({
    // Needed to select the Unicode version, whose character widths are those of the daemon's emulator.
    allowProposedApi: true,
    disableStdin: readOnly,
    fontFamily,
    fontSize: 12.5,
    lineHeight: 1.15,
    minimumContrastRatio: 4.5,
    scrollback: DEFAULT_HISTORY_LINES,
    theme: { background, foreground },
  });
  const fitAddon = new FitAddon();
  terminal.loadAddon(fitAddon);
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = '11';
  terminal.open(container);
  fitAddon.fit();
  return { terminal, fitAddon };
}

/** Connects `terminal` to `pane`, also after a disconnect. Returns the function that detaches it. */
function attachTerminal(
  terminal: Terminal,
  pane: PaneParams,
  readOnly: boolean,
  onError: (error?: FleetError) => void,
): () => void {
  let openedStream: Stream | undefined;
  /** Unset until the screen is painted: an earlier key could answer a prompt that the user has not seen. */
  let inputStream: Stream | undefined;
  let historyFrom = 0;
  const getSize = (): { cols: number; rows: number } => ({
    cols: Math.min(terminal.cols, MAX_COLS),
    rows: Math.min(terminal.rows, MAX_ROWS),
  });
  const sendKeys = (bytes: Uint8Array, text: string): void => {
    const byPerson = !TERMINAL_REPORT.test(text);
    for (let start = 0; start < bytes.length; start += MAX_CHUNK_BYTES)
      void inputStream?.send({ keys: bytes.subarray(start, start + MAX_CHUNK_BYTES), byPerson });
  };
  terminal.onData((text) => sendKeys(new TextEncoder().encode(text), text));
  terminal.onBinary((text) =>
    sendKeys(
      Uint8Array.from(text, (character) => character.charCodeAt(0)),
      text,
    ),
  );
  terminal.onResize(() => void openedStream?.send({ size: getSize() }));
  return keepSubscribed('attach', {
    getParams: () => ({ ...pane, size: getSize(), readOnly, historyFrom }),
    onOpen: (stream) => (openedStream = stream),
    onMessage(message, isFirst) {
      if (isFirst) onError(undefined);
      if (!('output' in message)) return undefined;
      [inputStream, historyFrom] = [openedStream, message.historyEnd];
      // The daemon sends a repaint, and no backlog, to a viewer that falls behind.
      return new Promise((resolve) => terminal.write(message.output, resolve));
    },
    onDisconnect: onError,
    onEnd: (outcome) => 'error' in outcome && onError(outcome.error),
  });
}

/** The pane's live terminal. Give it a `key` that changes with the pane's process. */
export function TerminalView({ host, pane, id, readOnly }: PaneParams & { readOnly: boolean }): ReactNode {
  const container = useRef<HTMLDivElement>(null);
  const keyBar = useRef<HTMLDivElement>(null);
  const terminalRef = useRef<Terminal>(undefined);
  const [error, setError] = useState<FleetError>();
  useEffect(() => {
    const { terminal, fitAddon } = createTerminal(container.current!, readOnly);
    terminalRef.current = terminal;
    // Tab is sent to the pane, so F6 moves the focus out of the terminal.
    terminal.attachCustomKeyEventHandler((event) => {
      if (event.key !== 'F6') return !readOnly;
      event.preventDefault();
      keyBar.current?.querySelector('button')?.focus();
      return false;
    });
    const observer = new ResizeObserver(() => fitAddon.fit());
    observer.observe(container.current!);
    const detach = attachTerminal(terminal, { host, pane, id }, readOnly, setError);
    return () => {
      observer.disconnect();
      detach();
      terminal.dispose();
    };
  }, [host, pane, id, readOnly]);
  const pressKey = (sequence: string): void => {
    const terminal = terminalRef.current!;
    terminal.input(terminal.modes.applicationCursorKeysMode ? sequence.replace('[', 'O') : sequence);
  };
  return (
    <section className="terminal-view" aria-label="Terminal">
      {error && <ErrorNotice error={error} />}
      <div ref={container} className="terminal-container" />
      {!readOnly && (
        <div ref={keyBar} className="terminal-keys" role="group" aria-label="Keys">
          {EXTRA_KEYS.map(([name, label, sequence]) => (
            <button
              key={name}
              type="button"
              aria-label={name}
              // Keeps the focus in the terminal, and so the touch keyboard open.
              onMouseDown={(event) => event.preventDefault()}
              onClick={() => pressKey(sequence)}
            >
              {label}
            </button>
          ))}
          <span>F6 leaves the terminal</span>
        </div>
      )}
    </section>
  );
}
