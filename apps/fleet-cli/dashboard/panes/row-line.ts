import type { PaneSummary } from '#protocol/methods/inbox';
import type { DashboardContext } from '../components/page.ts';
import {
  countByState,
  getItemStyle,
  getPaneStyle,
  renderStateLabel,
  STATE_LABEL_WIDTH,
  STATE_STYLES,
  type StateStyle,
  VERDICT_STYLES,
} from '../components/state-styles.ts';
import {
  alignRight,
  createGap,
  createSpan,
  fitLine,
  fitName,
  joinLines,
  justifyLine,
  type Line,
  type Span,
} from '../terminal/line.ts';
import { getTextWidth } from '../terminal/width.ts';
import { CONTEXT_LABEL_WIDTH, renderContextBar } from './context-usage.ts';
import type { GroupRow, ItemRow, PaneRow, Row } from './rows.ts';

export interface Columns {
  cols: number;
  name: number;
  /** The width of the context bar; 0 if no pane reports context usage. */
  bar: number;
}

const STATE_WIDTH = STATE_LABEL_WIDTH + 2;
const REDUNDANT_PREFIXES: Record<string, RegExp> = {
  approval: /^approve:? /,
  waiting: /^waiting (?=for )/,
  'setting up': /^setting up: /,
};
const AGE_WIDTH = 4;
const MIN_NAME_WIDTH = 12;
const MAX_NAME_RATIO = 0.28;
/** The name column grows in steps of this size, so that its width rarely changes. */
const NAME_STEP = 4;

function getIndent(row: Row): number {
  if (row.type === 'item' || row.type === 'host' || (row.type === 'pending' && row.kind === 'host')) return 0;
  return row.pane?.fan ? 4 : 2;
}

export function computeColumns(rows: Row[], cols: number): Columns {
  const named = rows.filter(({ type }) => type !== 'host' && type !== 'pending');
  const longest = named.reduce((max, row) => Math.max(max, getIndent(row) + getTextWidth(row.name)), MIN_NAME_WIDTH);
  const hasContext = rows.some(({ pane }) => typeof pane?.context_percent === 'number');
  return {
    cols,
    name: Math.min(Math.ceil((longest + 1) / NAME_STEP) * NAME_STEP, Math.floor(cols * MAX_NAME_RATIO)),
    bar: !hasContext ? 0 : cols < 76 ? 3 : cols < 100 ? 5 : 8,
  };
}

export function renderColumnHeadings({ bar }: Columns): Line {
  return bar > 0 ? [createSpan('context'.padEnd(bar + CONTEXT_LABEL_WIDTH), 'faint'), createSpan(' for', 'faint')] : [];
}

function renderName(row: Row, width: number, mark = ''): Line {
  const name = createSpan(row.name, row.type === 'host' ? 'key' : row.type === 'fan' ? 'strong' : 'plain');
  const availableWidth = width - getIndent(row) - mark.length;
  return fitLine([createGap(getIndent(row)), createSpan(mark, 'faint'), ...fitName(name, availableWidth)], width);
}

/** Removes the start of `message` if it repeats the state label. */
const stripStateLabel = (message: string | null, { label }: StateStyle): string =>
  message === label ? '' : (message ?? '').replace(REDUNDANT_PREFIXES[label] ?? '', '');

export function formatActivity(pane: PaneSummary): Line {
  const verdict = Object.values(VERDICT_STYLES).find(({ label }) => label === pane.verdict);
  const isFaint = pane.stale || !pane.alive || pane.state === 'idle';
  const text = pane.tool ?? stripStateLabel(pane.message, getPaneStyle(pane));
  return joinLines(
    [
      verdict && [createSpan(`[${verdict.label}]`, verdict.styleToken)],
      pane.progress !== null && [createSpan(`${pane.progress}%`, 'strong')],
      [createSpan(text, isFaint ? 'faint' : 'plain')],
    ],
    createGap(1),
  );
}

export function renderStateCounts(panes: PaneSummary[]): Line {
  return joinLines(
    countByState(panes).map(({ style, count }) => [
      createSpan(style.symbol, style.styleToken),
      createSpan(` ${count} ${style.label}`, 'faint'),
    ]),
    createGap(2),
  );
}

const renderAge = (isoTime: string, context: DashboardContext): Line =>
  alignRight([createSpan(context.formatLiveAge(isoTime), 'faint')], AGE_WIDTH);

/** Renders the state column, followed by `text`. */
const renderState = (stateLabel: Span, ...text: Line): Line => [...fitLine([stateLabel], STATE_WIDTH), ...text];

function renderPaneCells({ pane, host }: PaneRow, { bar }: Columns, context: DashboardContext): [Line, Line] {
  const contextCells =
    pane.context_percent === null ? [] : [createGap(1), ...renderContextBar(pane.context_percent, bar)];
  return [
    renderState(renderStateLabel(getPaneStyle(pane)), ...formatActivity(pane)),
    [...contextCells, ...renderAge(host.stale_since ?? pane.since, context)],
  ];
}

function renderItemCells({ item, pane, isRemoved }: ItemRow, context: DashboardContext): [Line, Line] {
  const stateLabel = isRemoved ? createSpan('– cleared', 'faint') : renderStateLabel(getItemStyle(item, pane));
  const styleToken = isRemoved || item.stale ? 'faint' : item.state === 'blocked' ? 'strong' : 'plain';
  const message = createSpan(stripStateLabel(item.message, getItemStyle(item, pane)), styleToken);
  return [renderState(stateLabel, message), isRemoved ? [] : renderAge(item.since, context)];
}

function renderGroupCells({ type, host, panes, isFolded }: GroupRow, context: DashboardContext): [Line, Line] {
  if (type === 'host' && host.stale_since !== null) {
    const reason = createSpan(host.reason ?? '', 'faint');
    return [renderState(renderStateLabel(STATE_STYLES.disconnected), reason), renderAge(host.stale_since, context)];
  }
  if (isFolded) return [renderStateCounts(panes), []];
  return [[createSpan(type === 'fan' ? `fan of ${panes.length}` : panes.length === 0 ? 'no panes' : '', 'faint')], []];
}

export function renderRow(row: Row, columns: Columns, context: DashboardContext, isSelected: boolean): Line {
  const renderCells = (): [Line, Line] => {
    if (row.type === 'pane') return renderPaneCells(row, columns, context);
    if (row.type === 'item') return renderItemCells(row, context);
    if (row.type !== 'pending') return renderGroupCells(row, context);
    const stateLabel = createSpan(row.kind === 'host' ? '↻ adding' : '↻ starting', 'busy');
    return [renderState(stateLabel, createSpan(row.progressText)), []];
  };
  const [left, right] = renderCells();
  const name = renderName(row, columns.name, 'isFolded' in row && row.isFolded ? '+ ' : '');
  return justifyLine(
    [createSpan(isSelected ? '›' : ' ', 'key'), createGap(1), ...name, createGap(1), ...left],
    [...right, createGap(2)],
    columns.cols,
  );
}
