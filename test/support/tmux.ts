import { execFile, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { shellQuote } from '#protocol/text';
import { waitForFileText } from './files.ts';
import type { TestHost } from './test-host.ts';

const execFileAsync = promisify(execFile);
/** Shorter than the test timeout, so that the error can include the screen. */
const WAIT_TIMEOUT_MS = 60_000;

let nextFileId = 0;

/** A user's terminal on `host`: a private tmux server with one pane that runs bash. */
export class Tmux {
  private readonly socket: string;
  private readonly events = new EventEmitter();

  private constructor(private readonly host: TestHost) {
    this.socket = join(host.root, `tmux-${++nextFileId}`);
  }

  static async open(host: TestHost, { cols = 120, rows = 40 } = {}): Promise<Tmux> {
    const terminal = new Tmux(host);
    const settings = ['status off', 'history-limit 50000', 'default-terminal xterm-256color', 'escape-time 0'];
    const config = host.writeFile('tmux.conf', settings.map((line) => `set -g ${line}\n`).join(''));
    const shell = ['env', 'PS1=$ ', 'HISTFILE=', 'bash', '--norc', '--noprofile'];
    await terminal.runCommand(
      '-f',
      config,
      'new-session',
      '-d',
      '-x',
      `${cols}`,
      '-y',
      `${rows}`,
      '-c',
      host.cwd,
      ...shell,
    );
    // A control-mode client is notified of all output, which wakes the wait methods.
    const control = spawn('tmux', ['-S', terminal.socket, '-C', 'attach'], { env: host.env });
    control.stdout.on('data', () => terminal.events.emit('output'));
    onTestFinished(() => terminal.close());
    await once(terminal.events, 'output');
    await terminal.waitForScreen(/^\$/);
    return terminal;
  }

  async runCommand(...args: string[]): Promise<string> {
    const options = { env: this.host.env, maxBuffer: 64 * 1024 * 1024 };
    return (await execFileAsync('tmux', ['-u', '-S', this.socket, ...args], options)).stdout;
  }

  /** Types a line and presses Enter. */
  async enterLine(line: string): Promise<void> {
    await this.runCommand('send-keys', '-l', '--', line);
    await this.pressKeys('Enter');
  }

  /** `keys` are tmux key names, such as `C-\`, `d` or `Enter`. */
  async pressKeys(...keys: string[]): Promise<void> {
    await this.runCommand('send-keys', ...keys);
  }

  captureScreen(): Promise<string> {
    return this.runCommand('capture-pane', '-p');
  }

  /** Resolves with the screen text once it matches `expected`. */
  async waitForScreen(expected: string | RegExp | ((screen: string) => boolean | Promise<boolean>)): Promise<string> {
    const signal = AbortSignal.timeout(WAIT_TIMEOUT_MS);
    for (;;) {
      const output = once(this.events, 'output', { signal }).catch(() => {});
      const screen = await this.captureScreen();
      if (typeof expected === 'string' && screen.includes(expected)) return screen;
      if (expected instanceof RegExp && expected.test(screen)) return screen;
      if (typeof expected === 'function' && (await expected(screen))) return screen;
      if (signal.aborted) throw new Error(`the terminal never showed ${String(expected)}:\n${screen}`);
      await output;
    }
  }

  /** Resolves on the terminal's next output, or when `signal` aborts. */
  async waitForOutput(signal: AbortSignal): Promise<void> {
    await once(this.events, 'output', { signal }).catch(() => {});
  }

  async resize(cols: number, rows: number): Promise<void> {
    await this.runCommand('resize-window', '-x', `${cols}`, '-y', `${rows}`);
  }

  /** Sends `bytes` unchanged, to simulate a terminal with another key encoding. */
  async sendBytes(bytes: string): Promise<void> {
    await this.runCommand('send-keys', '-H', ...[...Buffer.from(bytes)].map((byte) => byte.toString(16)));
  }

  /** Uses bracketed paste if the program has enabled it. */
  async paste(text: string): Promise<void> {
    await this.runCommand('load-buffer', this.host.writeFile('pasted', text), ';', 'paste-buffer', '-p', '-r', '-d');
  }

  /** Expands a tmux format, such as `#{cursor_x}`. */
  async expandFormat(format: string): Promise<string> {
    return (await this.runCommand('display-message', '-p', format)).trimEnd();
  }

  /** Returns the scrollback and the screen, with wrapped lines joined. */
  async captureAllLines(): Promise<string[]> {
    const text = await this.runCommand('capture-pane', '-p', '-J', '-S', '-');
    return text.split('\n').map((line) => line.trimEnd());
  }

  /**
   * Records every byte that the terminal receives from now on, including notices that are shown only briefly. The
   * returned function resolves with the recording once it contains `expected`. A second recording ends the first.
   */
  async startRecording(): Promise<(expected: string) => Promise<string>> {
    const file = this.host.writeFile(`recording-${++nextFileId}`, '');
    await this.runCommand('pipe-pane', `cat >> ${shellQuote(file)}`);
    return (expected) => waitForFileText(file, expected);
  }

  /** Simulates the user closing the terminal window. */
  async close(): Promise<void> {
    await this.runCommand('kill-server').catch(() => {});
  }
}
