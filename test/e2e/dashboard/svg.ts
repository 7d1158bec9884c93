// Renders a terminal screen as SVG.
import type { IBufferCell, IBufferLine, Terminal } from '@xterm/headless';

const CELL = { width: 8.4, height: 18 };
const MARGIN = 12;

export const PALETTES = {
  dark: {
    background: '#15171c',
    foreground: '#d8dce3',
    ansi: '#15171c #f0787e #8ccf7e #e5c76b #6cb0f5 #c58ee8 #67cfd0 #d8dce3'.split(' '),
  },
  light: {
    background: '#ffffff',
    foreground: '#22262b',
    ansi: '#22262b #c4262e #1a7f37 #9a6700 #0a5fc4 #8250df #12757d #b8bcc2'.split(' '),
  },
};

export type Palette = typeof PALETTES.dark;
type TextRun = {
  x: number;
  cells: number;
  text: string;
  style: ReturnType<typeof getCellStyle>;
  kind: string | number;
};
type BackgroundSpan = { x: number; cells: number; fill: string | undefined };

const toHexColor = (...channels: number[]) =>
  `#${channels.map((value) => value.toString(16).padStart(2, '0')).join('')}`;
const escapeXml = (text: string) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const roundToTenth = (value: number) => Math.round(value * 10) / 10;

/** Maps xterm's 256 colors: the ANSI palette, a 6x6x6 color cube, and a gray ramp. */
function getIndexedColor(index: number, { ansi }: Palette) {
  if (index < 16) return ansi[index % 8];
  if (index >= 232) return toHexColor(...Array(3).fill(8 + 10 * (index - 232)));
  const levels = [36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6);
  return toHexColor(...levels.map((level) => level && 55 + 40 * level));
}

function getCellStyle(cell: IBufferCell, palette: Palette) {
  const resolveColor = (isDefault: boolean, isRgb: boolean, value: number) =>
    isDefault ? undefined : isRgb ? `#${value.toString(16).padStart(6, '0')}` : getIndexedColor(value, palette);
  const fill = resolveColor(cell.isFgDefault(), cell.isFgRGB(), cell.getFgColor()) ?? palette.foreground;
  const behind = resolveColor(cell.isBgDefault(), cell.isBgRGB(), cell.getBgColor());
  const weight = `${cell.isBold() ? ' font-weight="700"' : ''}${cell.isDim() ? ' opacity=".6"' : ''}`;
  return cell.isInverse() ? { fill: behind ?? palette.background, behind: fill, weight } : { fill, behind, weight };
}

/**
 * Splits `line` into runs of one style. A non-ASCII character gets its own run, so that a fallback font cannot shift
 * its neighbors.
 */
function splitIntoRuns(line: IBufferLine, palette: Palette) {
  const runs: TextRun[] = [];
  for (let x = 0; x < line.length; x++) {
    const cell = line.getCell(x)!;
    const [text, style, last] = [cell.getChars() || ' ', getCellStyle(cell, palette), runs.at(-1)];
    const kind = text <= '~' ? 'ascii' : '─╌'.includes(text) ? text : x;
    if (cell.getWidth() === 0) last!.cells++;
    else if (last?.kind !== kind || JSON.stringify(last.style) !== JSON.stringify(style))
      runs.push({ x, cells: 1, text, style, kind });
    else Object.assign(last, { cells: last.cells + 1, text: last.text + text });
  }
  return runs;
}

function renderRun({ x, cells, text, style: { fill, weight } }: TextRun, top: number) {
  const left = roundToTenth(x * CELL.width);
  // Box-drawing characters are rendered as paths, because their glyphs leave gaps.
  if ('─╌'.includes(text[0]!)) {
    const dashes = text[0] === '╌' ? ' stroke-dasharray="3"' : '';
    return `<path d="M${left} ${top + CELL.height / 2}h${roundToTenth(cells * CELL.width)}" stroke="${fill}"${dashes}/>`;
  }
  if (text === '│') return `<path d="M${roundToTenth(left + CELL.width / 2)} ${top}v${CELL.height}" stroke="${fill}"/>`;
  return [...text.matchAll(/\S+( \S+)*/g)]
    .map(({ 0: words, index }) => {
      const length =
        words.length > 2 && text[0]! <= '~' ? ` textLength="${roundToTenth(words.length * CELL.width)}"` : '';
      return `<text x="${roundToTenth((x + index) * CELL.width)}" y="${top + 14}" fill="${fill}"${weight}${length}>${escapeXml(words)}</text>`;
    })
    .join('');
}

export function renderSvg(terminal: Terminal, palette: Palette) {
  const rows = Array.from({ length: terminal.rows }, (_, y) => {
    const [runs, top] = [splitIntoRuns(terminal.buffer.active.getLine(y)!, palette), y * CELL.height];
    const spans: BackgroundSpan[] = [];
    for (const { x, cells, style } of runs.filter((run) => run.style.behind)) {
      const last = spans.at(-1);
      if (last && last.fill === style.behind && last.x + last.cells === x) last.cells += cells;
      else spans.push({ x, cells, fill: style.behind });
    }
    const renderSpan = ({ x, cells, fill }: BackgroundSpan) =>
      `<rect x="${roundToTenth(x * CELL.width)}" y="${top}" width="${roundToTenth(cells * CELL.width)}" height="${CELL.height}" fill="${fill}"/>`;
    return [...spans.map(renderSpan), ...runs.map((run) => renderRun(run, top))].join('');
  });
  const [width, height] = [Math.ceil(terminal.cols * CELL.width), terminal.rows * CELL.height].map(
    (size) => size + 2 * MARGIN,
  );
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">
<rect width="100%" height="100%" rx="8" fill="${palette.background}"/>
<g transform="translate(${MARGIN} ${MARGIN})" font-family="Menlo,'DejaVu Sans Mono',Consolas,monospace" font-size="14">
${rows.join('\n')}
</g>
</svg>
`;
}
