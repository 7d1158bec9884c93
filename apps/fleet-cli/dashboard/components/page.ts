import type { Size } from '../../input/terminal.ts';
import type { DashboardOverview } from '../subscriptions/overview.ts';
import type { Line } from '../terminal/line.ts';
import type { TextField } from './text-field.ts';

/** A key binding that is valid for the current state. */
export interface Binding {
  keys: string[];
  /** If set, the key bar shows the binding with this label. */
  label?: string;
  /** A thrown error is shown to the user. */
  run(): unknown;
}

/** The content between the header and the key bar. */
export interface Page {
  /** If set, receives the keys that the page does not bind. */
  readonly field?: TextField;
  draw(size: Size): Line[];
  /** The first binding for a key wins. Labeled bindings are listed most used first. */
  getBindings(): Binding[];
  onWheel(direction: 1 | -1): void;
  /** Called when the page is hidden. Closes its streams; the next `draw` reopens them. */
  deactivate(): void;
}

export interface DialogSpec {
  title: string;
  text?: string;
  /** Without fields, the dialog asks for yes or no. */
  fields?: { label: string; value?: string; placeholder?: string; isOptional?: true; isSecret?: boolean }[];
  /** The label of the confirm action. Without it, the dialog only shows text. */
  confirmLabel?: string;
}

/** The services that the dashboard provides to its pages. */
export interface DashboardContext {
  readonly overview: DashboardOverview;
  redraw(): void;
  /** Schedules a redraw no later than `time`. */
  redrawAt(time: number): void;
  /** Formats the time since `isoTime`, and schedules a redraw for when that text changes. */
  formatLiveAge(isoTime: string): string;
  /** Handles `key` as if the user had pressed it. */
  press(key: string): void;
  showSuccess(text: string): void;
  showError(error: unknown, prefix?: string): void;
  /** Shows `label` until `operation` settles. */
  trackProgress<Value>(label: string, operation: Promise<Value>): Promise<Value>;
  /** Resolves with the value of each field, or with undefined if the user cancels. */
  showDialog(spec: DialogSpec): Promise<string[] | undefined>;
  /** `page` defaults to the panes page. */
  openPage(page?: Page): void;
  /** Releases the terminal while `operation` runs. */
  runSuspended<Value>(operation: () => Promise<Value>): Promise<Value>;
}
