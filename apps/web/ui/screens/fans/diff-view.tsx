import './diff.css';
import { useVirtualizer } from '@tanstack/react-virtual';
import { FileDiff } from 'lucide-react';
import { type ReactNode, useCallback, useEffect, useMemo, useState, useSyncExternalStore } from 'react';
import { formatLocation } from '#client/fan-text';
import type { PatchLine } from '#client/patch';
import type { Comment } from '#protocol/methods/review';
import { formatCount, sanitizeLine } from '#protocol/text';
import { createHighlighter, type DiffRow, layOutRows } from './diff-layout.ts';

const ROW_HEIGHT = 24;
/** The height that the sticky toolbar may cover. */
const TOOLBAR_HEIGHT = 60;
const NO_LINES: PatchLine[] = [];
const SIGNS: Partial<Record<PatchLine['kind'], string>> = { added: '+', removed: '−' };

const splitQuery = matchMedia('(width >= 1000px)');
function addSplitListener(listener: () => void): () => void {
  splitQuery.addEventListener('change', listener);
  return () => splitQuery.removeEventListener('change', listener);
}

interface DiffViewProps {
  lines: PatchLine[] | undefined;
  comments: Comment[];
  renderComment: (comment: Comment) => ReactNode;
  canComment: (line: PatchLine) => boolean;
  onComment: (line: PatchLine) => void;
  toolbar: ReactNode;
  /** Shown above the lines. */
  children: ReactNode;
}

/** A highlighted diff, side by side in a wide window. It scrolls with its screen, and renders only the visible rows. */
export function DiffView({
  lines = NO_LINES,
  comments,
  renderComment,
  canComment,
  onComment,
  toolbar,
  children,
}: DiffViewProps): ReactNode {
  const isSplit = useSyncExternalStore(addSplitListener, () => splitQuery.matches);
  const rows = useMemo(() => layOutRows(lines, comments, isSplit), [lines, comments, isSplit]);
  const getTokens = useMemo(() => createHighlighter(lines), [lines]);
  const fileOptions = useMemo(
    () =>
      rows.flatMap((row, position) =>
        row.type === 'line' && lines[row.index]!.kind === 'file' ? (
          <option key={position} value={position}>
            {sanitizeLine(lines[row.index]!.text)}
          </option>
        ) : (
          []
        ),
      ),
    [rows, lines],
  );
  const [list, setList] = useState<HTMLElement | null>(null);
  const [scrollMargin, setScrollMargin] = useState(0);
  const screen = list?.closest('.screen') ?? null;
  useEffect(() => {
    if (!list || !screen) return undefined;
    // The list moves when the content above it changes its height.
    const observer = new ResizeObserver(() =>
      setScrollMargin(
        Math.round(list.getBoundingClientRect().top - screen.getBoundingClientRect().top + screen.scrollTop),
      ),
    );
    observer.observe(list.closest('.screen-content')!);
    return () => observer.disconnect();
  }, [list, screen]);
  // oxlint-disable-next-line react/incompatible-library -- the page is not built with React Compiler
  const virtualizer = useVirtualizer({
    count: rows.length,
    getScrollElement: () => screen,
    getItemKey: useCallback(
      (position: number) => {
        const row = rows[position]!;
        return row.type === 'comment'
          ? row.comment.id
          : row.type === 'line'
            ? row.index
            : (row.newIndex ?? row.oldIndex!);
      },
      [rows],
    ),
    estimateSize: () => ROW_HEIGHT,
    initialOffset: () => document.querySelector('.screen')?.scrollTop ?? 0,
    overscan: 20,
    scrollMargin,
    scrollPaddingStart: TOOLBAR_HEIGHT,
  });

  const renderCode = (index: number | undefined, isOldSide = false): ReactNode => {
    if (index === undefined) return <div className="diff-code" data-kind="absent" />;
    const line = lines[index]!;
    const isDuplicate = isOldSide && line.kind === 'context';
    return (
      <div className="diff-code" data-kind={line.kind}>
        {!isDuplicate && canComment(line) ? (
          <button
            type="button"
            className="diff-number"
            aria-label={`Comment on ${formatLocation(line.location!)}`}
            onClick={() => onComment(line)}
          >
            {line.location!.line}
          </button>
        ) : (
          <span className="diff-number">{isDuplicate ? line.oldLine : line.location!.line}</span>
        )}
        <span className="diff-sign">{SIGNS[line.kind]}</span>
        <code>
          {getTokens(index).map(({ text, className }, position) => (
            <span key={position} className={className}>
              {text}
            </span>
          ))}
        </code>
      </div>
    );
  };
  const renderRow = (row: DiffRow): ReactNode => {
    if (row.type === 'comment') return renderComment(row.comment);
    if (row.type === 'pair')
      return (
        <>
          {renderCode(row.oldIndex, true)}
          {renderCode(row.newIndex)}
        </>
      );
    const { kind, text, location } = lines[row.index]!;
    if (location) return renderCode(row.index);
    return (
      <div className="diff-heading" data-kind={kind}>
        {kind === 'file' && <FileDiff />}
        {sanitizeLine(text)}
      </div>
    );
  };
  const items = virtualizer.getVirtualItems();
  return (
    <section className="diff" aria-label="Changes">
      <div className="diff-toolbar">
        {fileOptions.length > 1 && (
          <select
            className="input"
            aria-label="Go to file"
            value=""
            onChange={({ target }) => virtualizer.scrollToIndex(Number(target.value), { align: 'start' })}
          >
            <option value="" hidden>
              {formatCount(fileOptions.length, 'file')}
            </option>
            {fileOptions}
          </select>
        )}
        {toolbar}
      </div>
      {children}
      <div ref={setList} className="diff-rows" style={{ height: virtualizer.getTotalSize() }}>
        {items.map(({ key, index, start }) => (
          <div key={key} ref={virtualizer.measureElement} data-index={index} style={{ top: start - scrollMargin }}>
            {renderRow(rows[index]!)}
          </div>
        ))}
      </div>
    </section>
  );
}
