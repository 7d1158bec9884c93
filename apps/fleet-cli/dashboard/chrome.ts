import type { ItemDocument } from '#protocol/views';
import { renderHintRow, renderKeyHint } from './components/key-hints.ts';
import type { Binding, DashboardContext } from './components/page.ts';
import { getItemStyle, STATE_STYLES } from './components/state-styles.ts';
import {
  createGap,
  createSpan,
  getLineWidth,
  joinLines,
  justifyLine,
  type Line,
  withAttributes,
} from './terminal/line.ts';

/** Renders the line above every page: the tabs and the status indicators. */
export function renderHeader(context: DashboardContext, isOnBoard: boolean, cols: number): Line {
  const { hosts, items, panes, client } = context.overview;
  const renderTab = (key: string, name: string, isOpen: boolean): Line =>
    withAttributes(
      isOpen
        ? [createSpan(` ${key} ${name} `, 'tab')]
        : [createSpan(` ${key}`, 'key'), createSpan(` ${name} `, 'faint')],
      { onClick: () => context.press(key) },
    );
  const left = [
    createSpan(' fleet  ', 'strong'),
    ...renderTab('1', 'Panes', !isOnBoard),
    createGap(1),
    ...renderTab('2', 'Board', isOnBoard),
  ];

  const blockedCount = [...items.values()].filter(({ state }) => state === 'blocked').length;
  const workingCount = [...panes.values()].filter(({ state, stale }) => state === 'working' && !stale).length;
  const staleHosts = hosts.filter(({ link }) => link === 'stale');
  const staleName = staleHosts.length > 1 ? `${staleHosts.length} hosts` : staleHosts[0]?.name;
  const disconnectedName = client ? staleName : 'daemon';
  const onClick = (): void => context.press('tab');
  const indicators = [
    client &&
      blockedCount > 0 && [
        createSpan(` ◆ ${blockedCount} ${blockedCount === 1 ? 'needs' : 'need'} you `, 'attention', { onClick }),
      ],
    disconnectedName !== undefined && [
      createSpan(` ${STATE_STYLES.disconnected.symbol} ${disconnectedName} disconnected `, 'alarm'),
    ],
    client &&
      workingCount > 0 && [
        createSpan(STATE_STYLES.working.symbol, 'busy'),
        createSpan(` ${workingCount} working `, 'faint'),
      ],
  ].filter((indicator) => indicator !== false && indicator !== undefined);
  while (indicators.length > 1 && getLineWidth([...left, ...joinLines(indicators, createGap(1))]) >= cols)
    indicators.pop();
  return justifyLine(left, joinLines(indicators, createGap(1)), cols);
}

/** Renders the banner for a pending prompt that is not visible on the current page. */
export function renderPromptBanner(context: DashboardContext, item: ItemDocument, cols: number): Line {
  const label = createSpan(` ${getItemStyle(item, undefined).symbol} ${item.address ?? item.host} asks `, 'attention');
  const line = justifyLine(
    [label, createSpan(` ${item.message ?? ''}`, 'strong')],
    [createGap(1), ...renderKeyHint(context, 'tab', 'answer ', 'attention')],
    cols,
  );
  return withAttributes(line, { onClick: () => context.press('tab') });
}

/** Renders the hints of `globalBindings`, and as many of `pageBindings` as fit. */
export function renderKeyBar(
  context: DashboardContext,
  pageBindings: Binding[],
  globalBindings: Binding[],
  cols: number,
): Line {
  const renderHints = (bindings: Binding[]): Line[] =>
    bindings.flatMap(({ keys: [key = ''], label }) => (label ? [renderKeyHint(context, key, label)] : []));
  const isUnshadowed = ({ keys: [key = ''] }: Binding): boolean => !pageBindings.some(({ keys }) => keys.includes(key));
  const right = [...renderHintRow(renderHints(globalBindings.filter(isUnshadowed))), createGap(1)];
  return justifyLine(
    [createGap(1), ...renderHintRow(renderHints(pageBindings), cols - getLineWidth(right) - 3)],
    right,
    cols,
  );
}
