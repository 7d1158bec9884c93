import { CONTEXT_WARNING_PERCENT } from '#arbiter/turn';
import type { PaneSummary } from '#protocol/methods/inbox';
import type { ItemDocument } from '#protocol/views';
import type { Size } from '../../input/terminal.ts';
import { renderHintRow, renderKeyHint } from '../components/key-hints.ts';
import type { DashboardContext } from '../components/page.ts';
import { getItemStyle, getPaneStyle, STATE_STYLES, type StateStyle } from '../components/state-styles.ts';
import {
  createGap,
  createSpan,
  getLineWidth,
  indentLines,
  type Line,
  renderParagraph,
  sliceLine,
} from '../terminal/line.ts';
import type { StyleToken } from '../terminal/theme.ts';
import { numberChoices } from './actions.ts';
import { getContextStyle } from './context-usage.ts';
import { findDisconnectedHost } from './hosts.ts';
import { getRowPrompt, type Row } from './rows.ts';

/** A notice about the selected row, with the keys that act on it. */
interface Banner {
  heading: string;
  /** With `attention` or `alarm`, the heading is a full-width bar. */
  styleToken: StyleToken;
  text?: string | null;
  choices?: string[];
  keys: Record<string, string>;
}

const formatHeading = ({ symbol }: StateStyle, text: string): string => `${symbol} ${text}`;

function createPromptBanner(row: Row, item: ItemDocument): Banner {
  const isPermission = item.kind === 'permission';
  const requestText = isPermission ? 'needs your approval' : item.kind === 'question' ? 'has a question' : 'needs you';
  const answers: Banner['keys'] = isPermission ? { y: 'approve', n: 'deny', r: 'deny and say why' } : { r: 'reply' };
  return {
    heading: formatHeading(getItemStyle(item, row.pane), `${item.address ?? item.host} ${requestText}`),
    styleToken: 'attention',
    text: item.message,
    choices: item.choices,
    keys: row.pane ? { ...answers, ...(item.choices.length > 0 && { o: 'choose' }), enter: 'attach' } : {},
  };
}

function createExitBanner(pane: PaneSummary): Banner | undefined {
  const style = getPaneStyle(pane);
  if (style === STATE_STYLES.done || style === STATE_STYLES.killed) return undefined;
  const heading = formatHeading(
    style,
    `${pane.address} ${style === STATE_STYLES.error ? 'failed' : 'is disconnected'}`,
  );
  return { heading, styleToken: 'alarm', text: pane.message, keys: { R: 'resume', X: 'remove' } };
}

function createContextBanner({ alive, context_percent: percent }: PaneSummary): Banner | undefined {
  if (!alive || percent === null || percent < CONTEXT_WARNING_PERCENT) return undefined;
  return {
    heading: formatHeading(STATE_STYLES.alert, `Its context window is ${Math.floor(percent)}% full`),
    styleToken: getContextStyle(percent),
    text: 'Compact it, or start a new conversation.',
    keys: { enter: 'attach' },
  };
}

function createBanner(row: Row): Banner | undefined {
  const { host, pane, item } = row;
  if (host.link === 'stale') {
    const heading = formatHeading(STATE_STYLES.disconnected, `${host.name} is disconnected`);
    return { heading, styleToken: 'alarm', text: host.reason, keys: {} };
  }
  const prompt = getRowPrompt(row);
  if (prompt) return createPromptBanner(row, prompt);
  const exitBanner = pane && !pane.alive ? createExitBanner(pane) : undefined;
  if (exitBanner) return exitBanner;
  if (!item || item.kind === 'context' || (row.type === 'item' && row.isRemoved))
    return pane && createContextBanner(pane);
  const style = getItemStyle(item, pane);
  const heading = formatHeading(style, `${item.address ?? item.host}: ${style.label}`);
  const itemBanner = { heading, styleToken: style.styleToken, text: item.message, keys: { d: 'dismiss' } };
  if (row.type === 'item') return itemBanner;
  return (pane && createContextBanner(pane)) ?? (item.state === 'done' ? undefined : itemBanner);
}

/** Truncates `textLines` to `rows`, and then appends the hint for the key that shows the full text. */
function truncateLines(textLines: Line[], { cols, rows }: Size, context: DashboardContext): Line[] {
  if (textLines.length <= rows) return textLines;
  const more = [createGap(1), ...renderKeyHint(context, 'm', 'shows all', 'attention')];
  const last = [...sliceLine(textLines[rows - 1]!, 0, cols - getLineWidth(more) - 1), createSpan('…')];
  return [...textLines.slice(0, rows - 1), [...last, ...more]];
}

/** A full-width banner replaces `title`; any other goes below it. Either may use all `rows`. */
export function renderBanner(
  title: Line,
  row: Row,
  { cols, rows }: Size,
  context: DashboardContext,
): { lines: Line[]; isComplete: boolean } {
  const banner = createBanner(row);
  if (!banner) return { lines: [title], isComplete: true };
  const { heading, styleToken, text, choices = [], keys } = banner;
  const isFullWidth = styleToken === 'attention' || styleToken === 'alarm';
  const textSize = { cols: cols - 3, rows: Math.max(1, rows - 2) };
  const allLines = text ? renderParagraph(text, isFullWidth ? 'strong' : 'plain', textSize.cols) : [];
  const textLines = truncateLines(allLines, textSize, context);
  // The choices are shown only if they fit below the text.
  const choiceLines =
    choices.length > 0 ? renderParagraph(numberChoices(choices).join('   '), 'plain', textSize.cols) : [];
  const shownChoices = textLines.length + choiceLines.length <= textSize.rows ? choiceLines : [];
  const reconnectKey = findDisconnectedHost(row, context.overview) && { R: 'reconnect' };
  const hints = Object.entries({ ...reconnectKey, ...keys }).map(([key, label]) =>
    renderKeyHint(context, key, label, isFullWidth ? styleToken : undefined),
  );
  const end = [createSpan('╌'.repeat(cols), 'rule')];
  const lines = isFullWidth
    ? [
        sliceLine([createSpan(`  ${heading}`.padEnd(cols), styleToken)], 0, cols),
        ...indentLines([...textLines, ...shownChoices, renderHintRow(hints, textSize.cols)], createGap(2)),
      ]
    : [
        title,
        ...indentLines(
          [[createSpan(heading, styleToken), createGap(3), ...renderHintRow(hints)], ...textLines],
          createGap(2),
        ),
      ];
  return { lines: [...lines, end], isComplete: textLines === allLines };
}
