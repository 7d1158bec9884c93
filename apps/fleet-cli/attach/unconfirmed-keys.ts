/** Longer than the retransmission of a lost packet, and much shorter than the link's heartbeat timeout. */
const STALL_TIMEOUT_MS = 3000;

/** Counts the key messages sent on one stream, and detects when the pane's host stops confirming them. */
export class UnconfirmedKeys {
  private sentCount = 0;
  private confirmedCount = 0;
  private timer: NodeJS.Timeout | undefined;
  private isStalled = false;

  constructor(private readonly listener: { onStall(): void; onCaughtUp(): void }) {}

  get hasPending(): boolean {
    return this.confirmedCount < this.sentCount;
  }

  add(): void {
    this.sentCount++;
    this.timer ??= setTimeout(() => {
      this.isStalled = true;
      this.listener.onStall();
    }, STALL_TIMEOUT_MS);
  }

  /** `confirmedCount` is the total number of key messages that the host has received. */
  confirm(confirmedCount: number): void {
    if (confirmedCount === this.confirmedCount) return;
    this.confirmedCount = confirmedCount;
    if (this.hasPending) return void this.timer?.refresh();
    const wasStalled = this.isStalled;
    this.stopTimer();
    if (wasStalled) this.listener.onCaughtUp();
  }

  /** Call when the stream has ended. */
  reset(): void {
    this.sentCount = this.confirmedCount = 0;
    this.stopTimer();
  }

  private stopTimer(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.isStalled = false;
  }
}
