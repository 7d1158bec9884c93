import { CONTEXT_ALERT_PERCENT, CONTEXT_WARNING_PERCENT } from '#arbiter/turn';
import { createSpan, type Line } from '../terminal/line.ts';
import type { StyleToken } from '../terminal/theme.ts';

/** The width of the percentage and its warning mark. */
export const CONTEXT_LABEL_WIDTH = 5;

export function getContextStyle(percent: number): StyleToken {
  return percent >= CONTEXT_ALERT_PERCENT ? 'bad' : percent >= CONTEXT_WARNING_PERCENT ? 'warning' : 'good';
}

export function renderContextBar(percent: number, cellCount: number): Line {
  const styleToken = getContextStyle(percent);
  const filledCount = Math.max(0, Math.min(cellCount, Math.round((percent / 100) * cellCount)));
  const label = `${Math.floor(percent)}%`.padStart(CONTEXT_LABEL_WIDTH - 1) + (styleToken === 'good' ? ' ' : '!');
  return [
    createSpan('▰'.repeat(filledCount), styleToken),
    createSpan('▱'.repeat(cellCount - filledCount), 'rule'),
    createSpan(label, styleToken === 'good' ? 'faint' : styleToken),
  ];
}
