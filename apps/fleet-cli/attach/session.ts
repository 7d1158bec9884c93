import { setTimeout as delay } from 'node:timers/promises';
import type { DaemonClient } from '#client/daemon-client';
import type { PaneRef } from '#protocol/methods';
import type { ViewerInput } from '#protocol/methods/panes';
import { getTerminalSize } from '../input/terminal.ts';
import { notifyOfNewItems } from '../output/notifications.ts';
import { printNotice } from '../output/print.ts';
import { COLOR_QUERY, type KeyEvent, KeyReader, parsePrefixKey } from './keys.ts';
import { type AttachResult, PaneAttachment } from './pane-attachment.ts';
import { raiseHangupSignal, RawModeTerminal } from './raw-mode-terminal.ts';

/** A shorter attach waits this long for the color responses. Otherwise the shell would read them as input. */
const COLOR_RESPONSE_TIMEOUT_MS = 200;
/** Shorter than the time that a user needs to notice a failed pane switch. */
const TYPE_AHEAD_MS = 300;

/** One run of `fleet attach`: owns the terminal and routes its input to the current pane. */
class AttachSession {
  private readonly terminal = new RawModeTerminal();
  private readonly reader: KeyReader;
  private readonly prefixName: string;
  private attachment: PaneAttachment;
  private nextAttachment: PaneAttachment | undefined;
  private escapeTimer: NodeJS.Timeout | undefined;
  /** Events are handled in order, so keys typed after a switch command go to the new pane. */
  private eventQueue: Promise<void> = Promise.resolve();
  private dropKeysUntil = 0;
  private isDetaching = false;
  private readonly colors = new Map<string, ViewerInput>();
  private readonly visitedPaneIds = new Set<string>();

  constructor(
    private readonly daemon: DaemonClient,
    initialPane: PaneRef,
    private readonly options: { readOnly: boolean; prefix: string },
  ) {
    this.reader = new KeyReader(parsePrefixKey(options.prefix));
    this.prefixName = options.prefix.replace('C-', 'Ctrl-');
    this.attachment = this.createAttachment(initialPane);
  }

  async run(): Promise<AttachResult & { pane: PaneRef }> {
    const onResize = (): void => this.inputTarget.send({ size: getTerminalSize() });
    const onKeys = (chunk: Buffer): void => this.readInput(chunk);
    process.stdout.on('resize', onResize).on('error', raiseHangupSignal);
    process.stdin.on('data', onKeys).on('end', raiseHangupSignal).on('error', raiseHangupSignal).resume();
    const colorTimeout = delay(this.options.readOnly ? 0 : COLOR_RESPONSE_TIMEOUT_MS);
    if (!this.options.readOnly) this.terminal.write(COLOR_QUERY);
    const stopNotifying = notifyOfNewItems(this.daemon, (sequence, { host, pane, kind }) => {
      // The attached pane's own bell or notification has already reached this terminal.
      const isDuplicate =
        kind === 'notification' && host === this.attachment.pane.host && pane === this.attachment.pane.name;
      if (!isDuplicate) this.terminal.write(sequence);
    });
    try {
      for (;;) {
        const result = await this.attachment.run();
        this.terminal.endPane(result.lastRow);
        if (!this.nextAttachment) return { ...result, pane: this.attachment.pane };
        this.attachment = this.nextAttachment;
        this.nextAttachment = undefined;
      }
    } finally {
      stopNotifying();
      if (!this.colors.has('background')) await colorTimeout;
      process.stdout.off('resize', onResize);
      process.stdin.off('data', onKeys);
      this.terminal.restore();
      process.stdout.off('error', raiseHangupSignal);
      process.stdin.off('end', raiseHangupSignal).off('error', raiseHangupSignal);
    }
  }

  private get inputTarget(): PaneAttachment {
    return this.nextAttachment ?? this.attachment;
  }

  private createAttachment(pane: PaneRef): PaneAttachment {
    const { readOnly } = this.options;
    const detachKeys = `${this.prefixName} d`;
    const initialNotice = `${pane.address}${readOnly ? ' (read-only)' : ''} · ${detachKeys} detaches · ${this.prefixName} ? shows the keys`;
    this.visitedPaneIds.add(pane.id);
    const attachment = new PaneAttachment(pane, this.daemon, this.terminal, { readOnly, initialNotice, detachKeys });
    for (const color of this.colors.values()) attachment.send(color);
    return attachment;
  }

  private readInput(chunk: Buffer): void {
    clearTimeout(this.escapeTimer);
    this.enqueueEvents(this.reader.read(chunk));
    const { flushTimeoutMs } = this.reader;
    if (flushTimeoutMs) this.escapeTimer = setTimeout(() => this.enqueueEvents(this.reader.flush()), flushTimeoutMs);
  }

  private enqueueEvents(events: KeyEvent[]): void {
    for (const event of events) this.eventQueue = this.eventQueue.then(() => this.handleEvent(event));
  }

  private async handleEvent(event: KeyEvent): Promise<void> {
    if (this.isDetaching) return;
    if (event.type === 'color') {
      // `colour` is the field's name on the wire.
      const input = { colour: event.color, rgb: event.rgb };
      this.colors.set(event.color, input);
      this.inputTarget.send(input);
    } else if (event.type === 'keys') {
      if (!this.options.readOnly && Date.now() >= this.dropKeysUntil)
        this.inputTarget.sendKeys(event.bytes, event.byUser);
    } else if (event.key === 'd') {
      this.isDetaching = true;
      this.inputTarget.detach();
    } else if (event.key === 'n') await this.switchToNextPane();
    else if (event.key !== '\x1b') {
      const prefix = this.prefixName;
      this.inputTarget.send({
        notice: `After ${prefix}:  d detach · n next pane that needs you · ${prefix} sends itself`,
      });
    }
  }

  private async switchToNextPane(): Promise<void> {
    const current = this.inputTarget;
    const inbox = await this.daemon.call('inbox', {}).catch(() => undefined);
    const panes = (await this.daemon.call('ls', {}).catch(() => undefined))?.panes ?? [];
    // Skip exited panes: they accept no input, and attaching to one would end this session.
    const candidates = (inbox?.items ?? [])
      .flatMap((item) => panes.find(({ host, name }) => host === item.host && name === item.pane) ?? [])
      .filter(({ id, alive, stale }) => alive && !stale && id !== current.pane.id);
    // Round-robin, so that two panes that stay blocked do not hide a third.
    if (candidates.every(({ id }) => this.visitedPaneIds.has(id))) this.visitedPaneIds.clear();
    this.visitedPaneIds.add(current.pane.id);
    const next = candidates.find(({ id }) => !this.visitedPaneIds.has(id));
    if (!next) {
      // Keys typed immediately after the command were intended for another pane.
      this.dropKeysUntil = Date.now() + TYPE_AHEAD_MS;
      return current.send({ notice: 'No other running pane needs you' });
    }
    this.dropKeysUntil = 0;
    this.nextAttachment = this.createAttachment(next);
    this.attachment.detach();
  }
}

/** Attaches the terminal to `initialPane`. Resolves with the last attached pane if that pane has exited. */
export async function attachToPane(
  daemon: DaemonClient,
  initialPane: PaneRef,
  { readOnly }: { readOnly: boolean },
): Promise<{ id: string; hasExitedNormally: boolean } | undefined> {
  const { prefix } = await daemon.call('settings', {});
  const { pane, ended, lostKeys } = await new AttachSession(daemon, initialPane, { readOnly, prefix }).run();
  printNotice(ended ? `[${pane.address}: ${ended.message}]` : `[detached from ${pane.address}]`);
  if (lostKeys) printNotice(lostKeys);
  return ended ? { id: pane.id, hasExitedNormally: ended.how === 'exited' } : undefined;
}
