import { createGap, createSpan, getLineWidth, joinLines, type Line, withAttributes } from '../terminal/line.ts';
import type { StyleToken } from '../terminal/theme.ts';
import type { DashboardContext } from './page.ts';

const KEY_NAMES: Record<string, string> = { enter: 'Enter', escape: 'Esc', tab: 'Tab', ' ': 'Space', right: '→' };

/** Renders a clickable key with its label. With `buttonStyle`, the key is drawn as a button. */
export function renderKeyHint(
  context: Pick<DashboardContext, 'press'>,
  key: string,
  label: string,
  buttonStyle?: StyleToken,
): Line {
  const name = KEY_NAMES[key] ?? key;
  const line = [
    buttonStyle ? createSpan(` ${name} `, buttonStyle) : createSpan(name, 'key'),
    createSpan(` ${label}`, buttonStyle ? 'strong' : 'faint'),
  ];
  return withAttributes(line, { onClick: () => context.press(key) });
}

/** Drops hints from the end until the row fits in `width`. */
export function renderHintRow(hints: (Line | false | undefined)[], width = Infinity): Line {
  const row = joinLines(hints, createGap(2));
  return getLineWidth(row) > width && hints.length > 0 ? renderHintRow(hints.slice(0, -1), width) : row;
}
