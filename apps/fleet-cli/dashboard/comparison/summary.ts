import { formatUsage } from '#arbiter/usage';
import { getShortName, getWarnings } from '#client/fan-text';
import type { CheckProgress, ComparisonRow, Verdict } from '#protocol/methods/verification';
import { formatCount } from '#protocol/text';
import { renderStateLabel, STATE_STYLES, VERDICT_STYLES } from '../components/state-styles.ts';
import { createGap, createSpan, fitLine, getLineWidth, type Line, renderParagraph } from '../terminal/line.ts';

export function renderVerdict(row: ComparisonRow, progress: CheckProgress | undefined): Line {
  if (progress?.stage === 'running') return [createSpan(`↻ run ${progress.runs}/${progress.repeat}`, 'busy')];
  if (progress?.verdict && progress.verdict in VERDICT_STYLES)
    return [renderStateLabel(VERDICT_STYLES[progress.verdict as Verdict])];
  if (progress && progress.stage !== 'unprepared')
    return [createSpan(`↻ ${progress.stage === 'done' ? 'checked' : progress.stage}`, 'busy')];
  return [row.checking ? createSpan('↻ checking', 'busy') : renderStateLabel(VERDICT_STYLES[row.verdict])];
}

/** Renders one line per attempt, in aligned columns. */
export function renderSummary(rows: ComparisonRow[], progress: CheckProgress[]): Line[] {
  const cells = rows.map((row): Line[] => [
    [createSpan(getShortName(row.name), 'strong')],
    renderVerdict(
      row,
      progress.find(({ name }) => name === row.name),
    ),
    row.runs > 0 ? [createSpan(`${row.passes}/${row.runs} pass`)] : [],
    [
      createSpan(`+${row.added}`, row.added > 0 ? 'added' : 'faint'),
      createSpan(` -${row.removed}`, row.removed > 0 ? 'removed' : 'faint'),
    ],
    [createSpan(formatCount(row.files.length, 'file'), 'faint')],
    [formatUsage(row) ?? []].flat().map((text) => createSpan(text, 'faint')),
    row.state === 'done' ? [] : [renderStateLabel(STATE_STYLES[row.state])],
  ]);
  const widths = cells[0]?.map((_, column) => Math.max(...cells.map((row) => getLineWidth(row[column]!)))) ?? [];
  return cells.map((row, y) => [
    ...row.flatMap((cell, column) => (widths[column] ? [...fitLine(cell, widths[column]), createGap(2)] : [])),
    createSpan(rows[y]!.message ?? '', 'faint'),
  ]);
}

/** Renders the verdict's reason and the warnings that are shown above an attempt's diff. */
export function renderNotes(row: ComparisonRow, width: number): Line[] {
  const warnings = [...row.flags, ...getWarnings(row)];
  const isReasonRedundant =
    ['unchanged', 'suspect', 'needs_review'].includes(row.verdict) || warnings.includes(row.reason);
  return [
    ...(isReasonRedundant ? [] : renderParagraph(row.reason, 'faint', width)),
    ...warnings.flatMap((warning) => renderParagraph(`▲ ${warning}`, 'warning', width)),
  ];
}
