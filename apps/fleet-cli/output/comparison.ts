import { formatUsage } from '#arbiter/usage';
import { getShortName } from '#client/fan-text';
import { MAX_CHECK_REPEAT } from '#protocol/limits';
import type { Comparison, ComparisonRow } from '#protocol/methods/verification';
import { sanitizeLine, formatCount } from '#protocol/text';
import { formatLines } from './print.ts';
import { toStateCell } from './state.ts';
import { type Cell, formatTable } from './table.ts';
import { formatNotes, toVerdictCell } from './verdict.ts';
import { wrapText } from './wrap.ts';

/** In a narrower terminal, rows omit the fan's name. */
const WIDE_COLUMNS = 120;
const MIN_GRID_ROWS = 3;
const PIPED_GRID_ROWS = 50;

type Column = [heading: string, cell: (row: ComparisonRow, index: number) => Cell, isShown?: boolean];

const wrapLine = (text: string): string => wrapText(sanitizeLine(text), process.stdout);
const formatPassCount = (passes: number, runs: number): string => (runs === 0 ? '-' : `${passes}/${runs}`);

function formatElapsed(seconds: number | null): string {
  if (seconds === null) return '-';
  const totalSeconds = Math.round(seconds);
  const formatTwoDigits = (count: number): string => String(Math.floor(count) % 60).padStart(2, '0');
  if (totalSeconds < 60) return `${totalSeconds}s`;
  return totalSeconds < 3600
    ? `${Math.floor(totalSeconds / 60)}m${formatTwoDigits(totalSeconds)}s`
    : `${Math.floor(totalSeconds / 3600)}h${formatTwoDigits(totalSeconds / 60)}m`;
}

function formatRanking(attempts: ComparisonRow[]): Promise<string> {
  const isNarrow = (process.stdout.columns || Infinity) < WIDE_COLUMNS;
  const wasRun = attempts.some(({ runs }) => runs > 0);
  const columns: Column[] = [
    ['#', (_, index) => String(index + 1)],
    ['ATTEMPT', ({ name }) => (isNarrow ? getShortName(name) : name)],
    ['HOST', ({ host }) => host, new Set(attempts.map(({ host }) => host)).size > 1],
    ['STATE', ({ state }) => toStateCell(state), attempts.some(({ state }) => state !== 'done')],
    ['VERDICT', toVerdictCell],
    ['PASSED', ({ passes, runs }) => formatPassCount(passes, runs), wasRun],
    ['BASE', ({ base_passes, base_runs }) => formatPassCount(base_passes, base_runs), wasRun],
    ['SIZE', ({ files, added, removed }) => (files.length === 0 ? '-' : `+${added} -${removed}`)],
    ['TIME', ({ seconds }) => formatElapsed(seconds)],
    ['USAGE', (row) => formatUsage(row) ?? '-', !isNarrow && formatUsage(...attempts) !== undefined],
    ['SUMMARY', ({ message }) => message ?? ''],
  ];
  const shown = columns.filter(([, , isShown = true]) => isShown);
  return formatTable(
    shown.map(([heading]) => heading),
    attempts.map((row, index) => shown.map(([, cell]) => cell(row, index))),
  );
}

/** Lists flagged files first, then the files that the most attempts changed. */
async function formatFileGrid(attempts: ComparisonRow[], maxRows: number): Promise<string> {
  const fileSets = attempts.map(({ files }) => new Set(files));
  const all = [...new Set(attempts.flatMap(({ files }) => files))].sort();
  const flags = attempts.flatMap((row) => row.flags);
  const getWeight = (file: string): number =>
    fileSets.filter((files) => files.has(file)).length +
    (flags.some((flag) => flag.startsWith(`${file}:`)) ? attempts.length : 0);
  const rows = all
    .map((file) => ({ file, weight: getWeight(file), isChangedBy: fileSets.map((files) => files.has(file)) }))
    .sort((a, b) => b.weight - a.weight);
  if (rows.length === 0) return '';
  const shown = rows.length > maxRows ? rows.slice(0, maxRows - 1) : rows;
  const cells = shown.map(({ file, isChangedBy }): Cell[] => [
    file,
    isChangedBy.map((isChanged) => (isChanged ? 'x' : '.')).join(' '),
  ]);
  const grid = await formatTable(['FILE', attempts.map((_, index) => index + 1).join(' ')], cells);
  return `\n${grid}${formatLines(shown.length < rows.length && `and ${formatCount(rows.length - shown.length, 'more file')}`)}`;
}

/** Fits the terminal height if possible: the file grid gets the remaining rows. */
export async function formatComparison(comparison: Comparison): Promise<string> {
  const { address, base, attempts } = comparison;
  const checks = [...new Set(attempts.flatMap(({ check }) => check ?? []))];
  const checked = checks.length > 0 ? `, checked with: ${checks.join('; ')}` : '';
  const usage = formatUsage(comparison);
  const top =
    formatLines(wrapLine(`${address}, against ${base.label}${checked}${usage ? ` (${usage})` : ''}`)) +
    (await formatRanking(attempts));
  const notes = formatNotes(comparison).map(wrapLine);
  const bottom = notes.length > 0 ? formatLines('', ...notes) : '';
  const { columns, rows } = process.stdout;
  const countScreenRows = (text: string): number =>
    text.split('\n').reduce((sum, line) => sum + Math.max(1, Math.ceil(line.length / columns)), 0);
  // Reserves rows for the grid's heading, the suggestion and the next shell prompt.
  const availableRows = rows && columns ? rows - countScreenRows(top) - countScreenRows(bottom) - 4 : PIPED_GRID_ROWS;
  return top + (await formatFileGrid(attempts, Math.max(MIN_GRID_ROWS, availableRows))) + bottom;
}

export function getNextStep({ address, attempts }: Comparison): string | undefined {
  const [best] = attempts;
  if (!best || best.verdict === 'unchanged') return undefined;
  if (attempts.some(({ checking }) => checking)) return `\`fleet compare ${address} --wait\` waits for the checks.`;
  if (best.verdict === 'fixed')
    return `Read it with \`fleet diff ${best.address}\`, then \`fleet keep ${best.address}\`.`;
  if (best.runs_needed) return `\`fleet verify ${address}\` adds to these runs; \`--budget\` gives it more time.`;
  if (best.runs_to_settle)
    return `For a conclusive verdict: \`fleet verify ${address} --repeat ${Math.min(best.runs_to_settle, MAX_CHECK_REPEAT)}\`.`;
  if (best.check === null)
    return `Read one with \`fleet diff ${best.address}\`, or check all: \`fleet verify ${address} -- CMD\`.`;
  return `\`fleet why ${best.address}\` explains its verdict.`;
}
