import { formatUsage } from '#arbiter/usage';
import { formatCount } from '#protocol/text';
import type { Size } from '../../input/terminal.ts';
import { renderKeyHint } from '../components/key-hints.ts';
import type { DashboardContext } from '../components/page.ts';
import { getPaneStyle, renderStateLabel } from '../components/state-styles.ts';
import type { Preview } from '../subscriptions/preview.ts';
import {
  createGap,
  createSpan,
  fitBlock,
  getLineWidth,
  indentLines,
  joinLines,
  type Line,
  renderParagraph,
  renderRule,
  sliceLine,
} from '../terminal/line.ts';
import { renderBanner } from './banner.ts';
import { formatActivity, renderStateCounts } from './row-line.ts';
import type { GroupRow, Row } from './rows.ts';

const isBlank = (line: Line | undefined): boolean => !line?.some(({ text }) => text.trim());

/**
 * Returns the last `rows` lines of text. Consecutive blank lines, which agents leave above their input box, are
 * collapsed first.
 */
function getLastLines(lines: Line[], { cols, rows }: Size): Line[] {
  const used = lines.slice(0, lines.findLastIndex((line) => !isBlank(line)) + 1);
  const collapsed = used.length <= rows ? used : used.filter((line, y) => !isBlank(line) || !isBlank(used[y - 1]));
  return collapsed.slice(Math.max(0, collapsed.length - rows)).map((line) => {
    const truncatesText = sliceLine(line, cols, Infinity).some(({ text }) => /[\p{L}\p{N}]/u.test(text));
    return truncatesText ? [...sliceLine(line, 0, cols - 1), createSpan('…', 'faint')] : sliceLine(line, 0, cols);
  });
}

function renderScreen({ lines, failure }: Preview, isStale: boolean, { cols, rows }: Size): Line[] {
  if (!lines) return failure ? indentLines(renderParagraph(failure.message, 'bad', cols - 3), createGap(2)) : [];
  const shown = getLastLines(lines, { cols: cols - 2, rows });
  if (shown.length === 0) return [[createSpan('  Its screen is empty.', 'faint')]];
  return indentLines(
    isStale ? shown.map((line) => line.map(({ text }) => createSpan(text, 'rule'))) : shown,
    createGap(2),
  );
}

function renderFan({ panes }: GroupRow, context: DashboardContext): Line[] {
  const attempts = panes.flatMap((pane) => {
    const activity = formatActivity(pane);
    const heading = [createSpan(pane.name, 'strong'), createGap(2), renderStateLabel(getPaneStyle(pane))];
    return getLineWidth(activity) > 0 ? [heading, [createGap(2), ...activity]] : [heading];
  });
  return [renderKeyHint(context, 'enter', 'compares the attempts, with their diffs'), [], ...attempts];
}

function renderHost({ host, panes }: GroupRow, context: DashboardContext): Line[] {
  if (panes.length > 0) return [[createSpan(formatCount(panes.length, 'pane'))], renderStateCounts(panes)];
  const flag = host.link === 'local' ? '' : ` --host ${host.name}`;
  return [
    [createSpan('Nothing runs here yet.')],
    [],
    renderKeyHint(context, 'f', 'gives one prompt to several agents'),
    renderKeyHint(context, 'H', 'adds a host that ssh reaches'),
    [createSpan(`fleet run${flag} --agent claude "…"`, 'key'), createSpan(' starts one', 'faint')],
  ];
}

function getAttributes(row: Row): (string | null | false | undefined)[] {
  const { pane, host, type } = row;
  if (row.type === 'fan') return [formatUsage(...row.panes)];
  if (pane)
    return [pane.agent, formatUsage(pane), !pane.alive && 'ended', pane.alive && !pane.confined && 'unconfined'];
  return type === 'host' ? [host.route ?? 'this host', host.version && `fleet ${host.version}`] : [];
}

function renderBody(row: Row, preview: Preview, bodySize: Size, context: DashboardContext): Line[] {
  if (row.type === 'pending')
    return indentLines(renderParagraph(row.progressText, 'faint', bodySize.cols - 3), createGap(2));
  if (row.type === 'fan') return indentLines(renderFan(row, context), createGap(2));
  if (row.type === 'host') return indentLines(renderHost(row, context), createGap(2));
  return renderScreen(preview, row.host.link === 'stale', bodySize);
}

/** Renders the selected row's banner and its screen. `isComplete` means that the banner text was not truncated. */
export function renderDetail(
  row: Row | undefined,
  preview: Preview,
  size: Size,
  context: DashboardContext,
): { lines: Line[]; isComplete: boolean } {
  const { cols, rows } = size;
  if (!row) {
    const title = renderRule([createSpan('Nothing is selected', 'faint')], [], cols);
    return { lines: fitBlock([title], size), isComplete: true };
  }
  const attributes = getAttributes(row).map((attribute) => (attribute ? [createSpan(attribute, 'faint')] : undefined));
  const title = renderRule(
    [createSpan(row.pane?.address ?? row.name, 'strong')],
    joinLines(attributes, createSpan(' · ', 'rule')),
    cols,
  );
  const { lines: head, isComplete } = renderBanner(title, row, size, context);
  const bodySize = { cols, rows: rows - head.length };
  // Omit the banner's separator if there is no space for a body.
  const lines = bodySize.rows > 0 ? [...head, ...renderBody(row, preview, bodySize, context)] : head.slice(0, -1);
  return { lines: fitBlock(lines, size), isComplete };
}
