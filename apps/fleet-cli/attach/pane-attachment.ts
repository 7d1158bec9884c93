import type { DaemonClient } from '#client/daemon-client';
import { toPaneParams } from '#client/pane-params';
import { isRetryable, requiresUserAction, runWithReconnect } from '#client/reconnection';
import type { FleetError } from '#protocol/errors';
import type { Emitted, PaneRef, Result } from '#protocol/methods';
import type { ViewerInput } from '#protocol/methods/panes';
import type { Stream } from '#protocol/stream';
import { getTerminalSize } from '../input/terminal.ts';
import type { RawModeTerminal } from './raw-mode-terminal.ts';
import { toStatusRecord } from './status.ts';
import { UnconfirmedKeys } from './unconfirmed-keys.ts';

/** Keys typed while disconnected are dropped after this time: they might answer a prompt that the user never saw. */
const MAX_KEY_AGE_MS = 2000;
/** How long a detach waits for a daemon or pane that has stopped reading input. */
const DETACH_TIMEOUT_MS = 2000;
const MAX_KEYS_BYTES = 16 * 1024;

const KEYS_LOST_NOTICE = 'The last keys that you typed may not have arrived';
const KEYS_NOT_SENT_NOTICE = 'What you typed while the pane was unreachable was not sent';

const isUserInput = (input: ViewerInput): boolean => 'keys' in input && input.byPerson;

export type AttachResult = Partial<Result<'attach'>> & { lostKeys?: string };

/** Shows one pane on the terminal, and reconnects after each disconnect. */
export class PaneAttachment {
  private stream: Stream | undefined;
  private pendingInputs: { input: ViewerInput; queuedAt: number }[] = [];
  private historyEnd = 0;
  private hasPainted = false;
  private isConnected = false;
  private readonly unconfirmed = new UnconfirmedKeys({
    onStall: () => this.terminal.showStatusLine(`Waiting for ${this.pane.address} to take your keys`),
    // Clearing the notice triggers a full repaint.
    onCaughtUp: () => this.send({ notice: '' }),
  });
  private mayHaveLostKeys = false;
  private detachTimer: NodeJS.Timeout | undefined;
  private isAborted = false;
  private abort: () => void = () => {};

  constructor(
    readonly pane: PaneRef,
    private readonly daemon: DaemonClient,
    private readonly terminal: RawModeTerminal,
    private readonly options: { readOnly: boolean; initialNotice: string; detachKeys: string },
  ) {}

  /** Resolves when the user has detached or the pane has exited. */
  run(): Promise<AttachResult> {
    const aborted = new Promise<AttachResult>((resolve) => {
      this.abort = (): void => {
        this.isAborted = true;
        this.stream?.cancel();
        resolve({ lostKeys: this.lostKeysNotice });
      };
    });
    const attached = runWithReconnect(
      (resetBackoff) => this.connect(resetBackoff),
      (error) => this.handleDisconnect(error),
    );
    return Promise.race([attached, aborted]).finally(() => {
      clearTimeout(this.detachTimer);
      this.unconfirmed.reset();
    });
  }

  sendKeys(bytes: Buffer, byUser: boolean): void {
    for (let offset = 0; offset < bytes.length; offset += MAX_KEYS_BYTES) {
      this.send({ keys: bytes.subarray(offset, offset + MAX_KEYS_BYTES), byPerson: byUser });
    }
  }

  send(input: ViewerInput): void {
    if (!this.isConnected) return void this.pendingInputs.push({ input, queuedAt: Date.now() });
    if (isUserInput(input)) this.unconfirmed.add();
    void this.stream?.send(input).then(() => this.detachTimer?.refresh());
  }

  /** The detach message is queued after pending keys, so a paste arrives complete. */
  detach(): void {
    if (this.hasPainted && !this.isConnected) return this.abort();
    this.send({ detach: true });
    this.detachTimer ??= setTimeout(() => this.abort(), DETACH_TIMEOUT_MS);
  }

  /** The notice to print if the attach ends while disconnected. */
  private get lostKeysNotice(): string | undefined {
    if (this.mayHaveLostKeys || this.unconfirmed.hasPending) return KEYS_LOST_NOTICE;
    return this.pendingInputs.some(({ input }) => isUserInput(input)) ? KEYS_NOT_SENT_NOTICE : undefined;
  }

  private async connect(resetBackoff: () => void): Promise<AttachResult> {
    if (this.isAborted) return {};
    const { readOnly, initialNotice } = this.options;
    const notice = this.hasPainted ? undefined : initialNotice;
    const params = {
      ...toPaneParams(this.pane),
      size: getTerminalSize(),
      readOnly,
      historyFrom: this.historyEnd,
      notice,
    };
    this.pendingInputs = this.pendingInputs.filter(({ input }) => !('size' in input));
    this.stream = await this.daemon.open('attach', params, (message) => {
      this.handleMessage(message);
      if (this.isConnected) resetBackoff();
    });
    if (this.isAborted) this.stream.cancel();
    return ((await this.stream.waitForResult()) as AttachResult | undefined) ?? {};
  }

  /** Resolves with whether to reconnect. If the link needs the user's action, waits until it is repaired. */
  private async handleDisconnect(error: FleetError): Promise<boolean> {
    const needsUserAction = this.hasPainted && requiresUserAction(error);
    if (!needsUserAction && !isRetryable(error, this.hasPainted)) return false;
    if (this.detachTimer) this.abort();
    if (this.isAborted) return false;

    this.mayHaveLostKeys ||= this.unconfirmed.hasPending;
    this.unconfirmed.reset();
    this.isConnected = false;
    if (!this.hasPainted) return true;
    const detail = needsUserAction ? error.hint : this.mayHaveLostKeys && 'Your last keys may be lost';
    const parts = [`Reconnecting to ${this.pane.address}… ${this.options.detachKeys} detaches`, detail];
    this.terminal.showNotice(parts.filter(Boolean).join(' · '));
    if (needsUserAction) await this.waitForLink();
    return true;
  }

  /** `wait` is served from the local replica once that is current, so it does not dial the host. */
  private waitForLink(): Promise<unknown> {
    const until = ['idle', 'working', 'blocked', 'done', 'error', 'unknown', 'exit'] as const;
    return this.daemon.call('wait', { ...toPaneParams(this.pane), until: [...until] });
  }

  private handleMessage(message: Emitted<'attach'>): void {
    if (this.isAborted) return;
    if ('status' in message) return this.terminal.reportStatus(toStatusRecord(this.pane, message.status));
    const { output, historyEnd, keysTaken = 0 } = message;
    this.unconfirmed.confirm(keysTaken);
    if (!this.hasPainted) this.terminal.beginPane(`${this.pane.address} (fleet)`);
    this.terminal.write(output);
    this.historyEnd = historyEnd;
    if (!this.isConnected) this.flushPendingInputs();
    this.hasPainted = true;
  }

  private flushPendingInputs(): void {
    this.isConnected = true;
    const userInputs = this.pendingInputs.filter(({ input }) => isUserInput(input));
    // Send all keys or none: part of a command is a different command.
    const shouldDropKeys = userInputs.some(
      ({ queuedAt }) => this.mayHaveLostKeys || Date.now() - queuedAt > MAX_KEY_AGE_MS,
    );
    for (const { input } of this.pendingInputs) if (!shouldDropKeys || !('keys' in input)) this.send(input);
    this.pendingInputs = [];
    if (this.mayHaveLostKeys)
      this.showAlert(
        shouldDropKeys ? `${KEYS_LOST_NOTICE}; later ones were not sent` : `Reconnected. ${KEYS_LOST_NOTICE}`,
      );
    else if (shouldDropKeys) this.showAlert(KEYS_NOT_SENT_NOTICE);
    this.mayHaveLostKeys = false;
  }

  /** Also rings the bell, because the next key removes the notice and the user may still be typing. */
  private showAlert(notice: string): void {
    this.terminal.write('\x07');
    this.send({ notice });
  }
}
