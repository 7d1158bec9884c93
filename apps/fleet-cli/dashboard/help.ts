import type { Size } from '../input/terminal.ts';
import type { Binding, DashboardContext, Page } from './components/page.ts';
import { ScrollState } from './components/scroll-state.ts';
import { renderStateLabel, STATE_LABEL_WIDTH, STATE_STYLES } from './components/state-styles.ts';
import { createGap, createSpan, fitBlock, fitLine, type Line, renderRule } from './terminal/line.ts';

const KEYS: Record<string, [keys: string, description: string][]> = {
  Answer: [
    ['y  n', 'approve, deny'],
    ['o', 'choose in a dialog'],
    ['r', 'reply, or send a follow-up'],
    ['s  d', 'snooze, dismiss'],
    ['Tab', 'the next that needs you'],
  ],
  Panes: [
    ['Enter', 'attach; Ctrl-\\ d returns'],
    ['R', 'resume, or reconnect'],
    ['x  X', 'kill, remove'],
    ['z  m', 'zoom; the whole message'],
    ['H', 'add a host'],
  ],
  Fans: [
    ['f', 'start a fan'],
    ['c', 'compare; or Enter on a fan'],
    ['← →', 'there: another attempt'],
    ['v  w  K', 'there: verify, why, keep'],
    ['c  r  u', 'comment, reviewer, update'],
  ],
  Board: [
    ['a', 'add a task'],
    ['D', 'complete a task'],
    ['R  X', 'retry, remove'],
  ],
  Move: [
    ['j k ↓ ↑', 'down, up; also the wheel'],
    ['g  G', 'first, last; also PgUp, PgDn'],
    ['← →', 'fold, unfold; also Space'],
    ['/', 'filter; Esc clears it'],
    ['1  2', 'the panes, the board'],
    ['click', 'select; twice to attach'],
    ['q', 'quit; agents keep running'],
  ],
};

const COLUMN_COLS = 40;
const KEY_COLS = 10;

function renderSections(prefix: string): Line[][] {
  const keys = Object.entries(KEYS).map(([title, entries]) => [
    [createSpan(title, 'strong')],
    ...entries.map(([key, description]) => [
      createSpan(key.padEnd(KEY_COLS), 'key'),
      createSpan(description.replace('Ctrl-\\', prefix)),
    ]),
  ]);
  const labels = Object.values(STATE_STYLES).map((style) => fitLine([renderStateLabel(style)], STATE_LABEL_WIDTH + 2));
  const half = Math.ceil(labels.length / 2);
  const states = labels.slice(0, half).map((style, y) => [...style, ...(labels[half + y] ?? [])]);
  return [...keys, [[createSpan('States', 'strong')], ...states]];
}

/** Lists the key bindings in as many columns as fit. */
export class HelpPage implements Page {
  private readonly scrollState = new ScrollState();
  private prefix = 'Ctrl-\\';

  constructor(
    private readonly context: DashboardContext,
    private readonly previousPage: Page,
  ) {
    void context.overview.client
      ?.call('settings', {})
      .then(({ prefix }) => (this.prefix = prefix.replace('C-', 'Ctrl-')))
      .then(() => context.redraw())
      .catch(() => {});
  }

  draw({ cols, rows }: Size): Line[] {
    const all = renderSections(this.prefix).map((section) => [...section, []]);
    const perColumn = Math.ceil(all.length / Math.max(1, Math.floor(cols / COLUMN_COLS)));
    const columns: Line[][] = [];
    while (all.length > 0) columns.push(all.splice(0, perColumn).flat());
    const lines = Array.from({ length: Math.max(...columns.map(({ length }) => length)) - 1 }, (_, y) =>
      columns.flatMap((column) => fitLine([createGap(2), ...(column[y] ?? [])], COLUMN_COLS)),
    );
    const top = this.scrollState.updateLayout(lines.length, rows - 1);
    const more = this.scrollState.renderOverflow('faint');
    return fitBlock([renderRule([createSpan('Keys', 'strong')], more, cols), ...lines.slice(top)], { cols, rows });
  }

  getBindings(): Binding[] {
    return [
      { keys: ['escape', '?', 'q'], label: 'back', run: () => this.context.openPage(this.previousPage) },
      ...this.scrollState.getBindings(),
    ];
  }

  onWheel(direction: number): void {
    this.scrollState.onWheel(direction);
  }

  deactivate(): void {}
}
