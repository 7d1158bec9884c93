import type { Size } from '../../input/terminal.ts';
import type { DashboardContext } from '../components/page.ts';
import type { TextField } from '../components/text-field.ts';
import { createGap, createSpan, fitBlock, joinLines, type Line, renderRule, withAttributes } from '../terminal/line.ts';
import type { Cursor, Section } from './cursor.ts';
import { type Columns, computeColumns, renderColumnHeadings, renderRow } from './row-line.ts';
import type { Row } from './rows.ts';

interface ListsView {
  cursor: Cursor;
  filter: TextField;
  isFiltering: boolean;
  onClick(row: Row): void;
}

const MAX_FILTER_WIDTH = 24;

/** Depends only on the terminal height, so that a new item does not move the pane list. */
export const getInboxHeight = (rows: number): number => Math.max(2, Math.min(Math.floor(rows / 5), 8));

function renderSection(
  section: Section,
  { title, right, empty }: { title: Line; right: Line; empty: string },
  { height, columns }: { height: number; columns: Columns },
  view: ListsView,
  context: DashboardContext,
): Line[] {
  const { cursor } = view;
  const rows = cursor.rows[section];
  const top = cursor.computeScrollOffset(section, height, Date.now());
  const lines = Array.from({ length: height }, (_, y): Line => {
    const row = rows[top + y];
    if (!row) return rows.length === 0 && y === 0 ? [createGap(2), createSpan(empty, 'faint')] : [];
    const isSelected = row.key === cursor.key;
    return withAttributes(renderRow(row, columns, context, isSelected), {
      isSelected,
      onClick: () => view.onClick(row),
    });
  });
  const renderOverflow = (arrow: string, count: number): Line | false =>
    count > 0 && [createSpan(`${arrow} ${count} more`, 'faint')];
  // The host's own row may have scrolled out of view.
  const first = top > 0 && section === 'tree' ? rows[top] : undefined;
  const host = first && first.type !== 'host' && [createSpan(first.host.name, 'key')];
  const heading = joinLines(
    [title, host, renderOverflow('↑', top), renderOverflow('↓', rows.length - top - height)],
    createGap(2),
  );
  return [renderRule(heading, right, columns.cols), ...lines];
}

/** Renders the inbox above the pane list. */
export function renderLists(view: ListsView, size: Size & { inboxRows: number }, context: DashboardContext): Line[] {
  const { cursor, filter, isFiltering } = view;
  const { items, panes, snoozed } = context.overview;
  const columns = computeColumns(cursor.allRows, size.cols);
  const renderTitle = (name: string, shown: number, total: number): Line => [
    createSpan(name, 'strong'),
    createSpan(filter.text ? ` ${shown} of ${total}` : total > 0 ? ` ${total}` : '', 'faint'),
  ];
  const filterLine = (isFiltering || filter.text !== '') && [
    createSpan('/', 'key'),
    ...filter.draw(MAX_FILTER_WIDTH, 1, isFiltering)[0]!,
  ];
  const inbox = {
    title: renderTitle('Inbox', cursor.rows.inbox.length, items.size),
    right: snoozed > 0 ? [createSpan(`${snoozed} snoozed`, 'faint')] : [],
    empty: items.size > 0 ? 'No item matches.' : 'Nothing needs you.',
  };
  const matchCount = cursor.rows.tree.filter(({ type }) => type === 'pane').length;
  const tree = {
    title: joinLines([renderTitle('Panes', matchCount, panes.size), filterLine], createGap(2)),
    right: renderColumnHeadings(columns),
    empty: 'No pane matches. Esc clears the filter.',
  };
  return fitBlock(
    [
      ...renderSection('inbox', inbox, { height: size.inboxRows, columns }, view, context),
      ...renderSection('tree', tree, { height: size.rows - size.inboxRows - 2, columns }, view, context),
    ],
    size,
  );
}
