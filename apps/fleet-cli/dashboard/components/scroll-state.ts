import { createSpan, type Line } from '../terminal/line.ts';
import type { StyleToken } from '../terminal/theme.ts';
import type { Binding } from './page.ts';

const WHEEL_ROWS = 3;

/** The scroll offset of content that is taller than its viewport. */
export class ScrollState {
  private top = 0;
  private height = 1;
  private maxTop = 0;

  /** Call on each draw with the content `length` and viewport `height`. Returns the index of the first visible row. */
  updateLayout(length: number, height: number): number {
    [this.height, this.maxTop] = [height, Math.max(0, length - height)];
    this.scrollBy(0);
    return this.top;
  }

  /** Renders the number of rows below the viewport, if there are any. */
  renderOverflow(styleToken: StyleToken): Line {
    return this.top < this.maxTop ? [createSpan(`↓ ${this.maxTop - this.top} more`, styleToken)] : [];
  }

  onWheel(direction: number): void {
    this.scrollBy(direction * WHEEL_ROWS);
  }

  getBindings(): Binding[] {
    const bindScroll = (rows: number, ...keys: string[]): Binding => ({ keys, run: () => this.scrollBy(rows) });
    const page = Math.max(1, this.height - 1);
    return [
      { ...bindScroll(1, 'j', 'down'), label: this.maxTop > 0 ? 'scroll' : undefined },
      bindScroll(-1, 'k', 'up'),
      bindScroll(page, 'page-down', ' ', 'ctrl-d'),
      bindScroll(-page, 'page-up', 'ctrl-u'),
      bindScroll(Infinity, 'G', 'end'),
      bindScroll(-Infinity, 'g', 'home'),
    ];
  }

  private scrollBy(rows: number): void {
    this.top = Math.max(0, Math.min(this.top + rows, this.maxTop));
  }
}
