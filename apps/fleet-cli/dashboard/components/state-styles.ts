import { type DisplayState, getItemDisplayState, getPaneDisplayState } from '#arbiter/display-state';
import type { PaneSummary } from '#protocol/methods/inbox';
import type { Verdict } from '#protocol/methods/verification';
import type { ItemDocument } from '#protocol/views';
import { createSpan, type Span } from '../terminal/line.ts';
import type { StyleToken } from '../terminal/theme.ts';

export interface StateStyle {
  symbol: string;
  label: string;
  styleToken: StyleToken;
}

/** Each state has a unique label and symbol, so that none is distinguished by color alone. */
export const STATE_STYLES = {
  approval: { symbol: '◆', label: 'approval', styleToken: 'warning' },
  question: { symbol: '?', label: 'question', styleToken: 'warning' },
  auth: { symbol: '§', label: 'sign-in', styleToken: 'warning' },
  blocked: { symbol: '◇', label: 'blocked', styleToken: 'warning' },
  alert: { symbol: '▲', label: 'alert', styleToken: 'warning' },
  disconnected: { symbol: '⊘', label: 'disconnected', styleToken: 'bad' },
  error: { symbol: '✗', label: 'error', styleToken: 'bad' },
  tool_failed: { symbol: '↯', label: 'tool failed', styleToken: 'bad' },
  generating: { symbol: '●', label: 'generating', styleToken: 'busy' },
  tool: { symbol: '▸', label: 'running tool', styleToken: 'tool' },
  working: { symbol: '◐', label: 'working', styleToken: 'busy' },
  setup: { symbol: '↻', label: 'setting up', styleToken: 'busy' },
  waiting: { symbol: '◌', label: 'waiting', styleToken: 'faint' },
  done: { symbol: '✓', label: 'done', styleToken: 'good' },
  idle: { symbol: '○', label: 'idle', styleToken: 'faint' },
  unknown: { symbol: '·', label: 'running', styleToken: 'faint' },
  killed: { symbol: '■', label: 'killed', styleToken: 'faint' },
} satisfies Record<DisplayState, StateStyle>;

export const VERDICT_STYLES: Record<Verdict, StateStyle> = {
  fixed: { symbol: '✓', label: 'fixed', styleToken: 'good' },
  passing: { symbol: '≈', label: 'passing', styleToken: 'busy' },
  needs_review: { symbol: '△', label: 'needs_review', styleToken: 'warning' },
  suspect: { symbol: '▲', label: 'suspect', styleToken: 'warning' },
  failing: { symbol: '✗', label: 'failing', styleToken: 'bad' },
  unchanged: { symbol: '=', label: 'unchanged', styleToken: 'faint' },
  unverified: { symbol: '?', label: 'unverified', styleToken: 'faint' },
};

export const STATE_LABEL_WIDTH = Math.max(...Object.values(STATE_STYLES).map(({ label }) => label.length)) + 2;

export const renderStateLabel = ({ symbol, label, styleToken }: StateStyle): Span =>
  createSpan(`${symbol} ${label}`, styleToken);

export const getPaneStyle = (pane: PaneSummary): StateStyle => STATE_STYLES[getPaneDisplayState(pane)];

export const getItemStyle = (item: ItemDocument, pane: PaneSummary | undefined): StateStyle =>
  STATE_STYLES[getItemDisplayState(item, pane)];

/** Counts the panes in each state, most urgent state first. */
export function countByState(panes: PaneSummary[]): { style: StateStyle; count: number }[] {
  const counts = new Map<StateStyle, number>(Object.values(STATE_STYLES).map((style) => [style, 0]));
  for (const style of panes.map(getPaneStyle)) counts.set(style, counts.get(style)! + 1);
  return [...counts].filter(([, count]) => count > 0).map(([style, count]) => ({ style, count }));
}
