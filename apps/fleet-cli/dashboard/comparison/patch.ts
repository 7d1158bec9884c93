import { StringDecoder } from 'node:string_decoder';
import { subscribe } from '#client/subscription';
import type { Params } from '#protocol/methods';
import { sanitizeLine } from '#protocol/text';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import type { DashboardContext } from '../components/page.ts';
import { createGap, createSpan, indentLines, type Line, renderParagraph, type Span } from '../terminal/line.ts';
import { wrapToWidth } from '../terminal/width.ts';
import { insertComments, parsePatchRows, type PatchRow } from './patch-rows.ts';

/** A larger patch is truncated. `fleet diff` shows all of it in a pager. */
const MAX_PATCH_BYTES = 256 * 1024;
const TAB = '    ';

/** `rowIndexes` has the index in `rows` of each of `lines`, except for those of the footnote. */
interface PatchLayout {
  width: number;
  lines: Line[];
  rowIndexes: number[];
}

/** Wraps long lines, so that no part of a change is hidden. */
function renderRow({ sign, text, styleToken, location, comment }: PatchRow, numberCols: number, width: number): Line[] {
  const textCols = Math.max(2, width - numberCols - 3);
  const wrapLine = (line: string): string[] =>
    wrapToWidth(sanitizeLine(line.replaceAll('\t', TAB)), textCols, { atSpaces: comment !== undefined });
  return text
    .split('\n')
    .flatMap(wrapLine)
    .map((part, y) => [
      createSpan(`${String((y === 0 && location?.line) || '').padStart(numberCols)} `, 'faint'),
      y === 0 || comment ? createSpan(`${sign} `, styleToken) : createSpan('↳ ', 'rule'),
      createSpan(part, styleToken),
    ]);
}

/** Loads and renders one attempt's diff, with its comments. */
export class PatchView {
  rows: PatchRow[] = [];
  /** The diff that `rows` shows. Undefined until it is loaded, and if it is truncated. */
  version: Params<'comment.add'>['version'];
  readonly close: () => void;
  private codeRows: PatchRow[] = [];
  private footnote: Pick<Span, 'text' | 'styleToken'> | undefined = {
    text: 'Reading the changes…',
    styleToken: 'faint',
  };
  private layoutCache: PatchLayout | undefined;

  constructor(
    private readonly context: DashboardContext,
    private readonly address: string,
    sinceReview = false,
  ) {
    const decoder = new StringDecoder('utf8');
    let [text, bytes] = ['', 0];
    const finish = (footnote: PatchView['footnote']): void => {
      this.codeRows = parsePatchRows(text);
      [this.rows, this.footnote, this.layoutCache] = [this.codeRows, footnote, undefined];
      context.redraw();
    };
    const params = { origin: getCallerOrigin(), attempts: [address], stat: false, forPerson: true, sinceReview };
    this.close = subscribe(context.overview.daemon, 'diff', params, {
      onMessage: (chunk) => {
        text += decoder.write(chunk);
        if ((bytes += chunk.length) < MAX_PATCH_BYTES) return;
        this.close();
        finish({ text: `There is more: \`fleet diff ${address}\` shows it all.`, styleToken: 'warning' });
        this.loadComments();
      },
      onEnd: (error, result) => {
        if (error) return finish({ text: error.message, styleToken: 'bad' });
        const emptyText = sinceReview ? 'Nothing has changed since the last review.' : 'It has changed nothing.';
        finish(text ? undefined : { text: emptyText, styleToken: 'faint' });
        // A host of release 0.1.0 has no comments.
        if (result?.base === undefined) return;
        this.version = { base: result.base, commit: result.to };
        this.loadComments();
      },
    });
  }

  loadComments(): void {
    const { context, address: fan, version } = this;
    void context.overview.daemon
      .call('comment.ls', { origin: getCallerOrigin(), fan, version })
      .then(({ comments }) => {
        [this.rows, this.layoutCache] = [insertComments(this.codeRows, comments), undefined];
        context.redraw();
      })
      .catch((error: unknown) => context.showError(error, `Cannot list the comments on ${fan}`));
  }

  render(width: number): PatchLayout {
    if (this.layoutCache?.width !== width) {
      const note = this.footnote
        ? indentLines(renderParagraph(this.footnote.text, this.footnote.styleToken, width - 2), createGap(2))
        : [];
      const lastLine = this.rows.reduce((max, { location }) => Math.max(max, location?.line ?? 0), 0);
      const blocks = this.rows.map((row) => renderRow(row, String(lastLine).length, width));
      const rowIndexes = blocks.flatMap((block, index) => block.map(() => index));
      this.layoutCache = { width, lines: [...blocks.flat(), ...note], rowIndexes };
    }
    return this.layoutCache;
  }
}
