import './conversation.css';
import { useVirtualizer } from '@tanstack/react-virtual';
import { ArrowDown, MessagesSquare } from 'lucide-react';
import { type ReactNode, useCallback, useEffect, useLayoutEffect, useRef, useState } from 'react';
import { toPaneParams } from '#client/pane-params';
import type { PaneSummary } from '#protocol/methods/inbox';
import { Button } from '../../components/button.tsx';
import { EmptyState, ErrorNotice, Loading } from '../../components/feedback.tsx';
import { type Conversation, getConversation } from './conversation.ts';
import { ConversationRow } from './conversation-row.tsx';

const ESTIMATED_ROW_HEIGHT = 56;
/** Within this many pixels of its end, the list follows new rows. */
const END_THRESHOLD = 48;
/** Earlier events are loaded when one of the first rows, up to this index, is rendered. */
const PRELOAD_INDEX = 10;

function RowList({ conversation, isAlive }: { conversation: Conversation; isAlive: boolean }): ReactNode {
  const state = conversation.store.useValue();
  const { rows, hasEarlierEvents, error } = state;
  const scroller = useRef<HTMLDivElement>(null);
  // oxlint-disable-next-line react/incompatible-library -- The build does not use React Compiler.
  const virtualizer = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ESTIMATED_ROW_HEIGHT,
    getItemKey: useCallback((index: number) => rows[index]!.key, [rows]),
    initialOffset: () => rows.length * ESTIMATED_ROW_HEIGHT,
    anchorTo: 'end',
    followOnAppend: true,
    scrollEndThreshold: END_THRESHOLD,
    paddingStart: 12,
    paddingEnd: 12,
    overscan: 4,
  });
  useLayoutEffect(() => {
    virtualizer.scrollToEnd();
    const element = scroller.current!;
    let height = element.clientHeight;
    // A request or a touch keyboard shrinks the list, which must not move it away from its end.
    const observer = new ResizeObserver(() => {
      const wasAtEnd = element.scrollHeight - element.scrollTop - height <= END_THRESHOLD;
      if (wasAtEnd && element.clientHeight < height) virtualizer.scrollToEnd();
      height = element.clientHeight;
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, [virtualizer]);
  const items = virtualizer.getVirtualItems();
  const needsEarlierEvents = hasEarlierEvents && !error && (items[0]?.index ?? rows.length) <= PRELOAD_INDEX;
  useEffect(() => {
    if (needsEarlierEvents) void conversation.loadEarlierEvents();
  }, [conversation, needsEarlierEvents, state]);
  return (
    <>
      <div ref={scroller} className="conversation-scroller" role="region" aria-label="Conversation" tabIndex={0}>
        <div style={{ height: virtualizer.getTotalSize() }}>
          {items.map(({ key, index, start }) => (
            <div key={key} ref={virtualizer.measureElement} data-index={index} style={{ top: start }}>
              <ConversationRow row={rows[index]!} isAlive={isAlive} toggledKeys={conversation.toggledKeys} />
            </div>
          ))}
        </div>
      </div>
      {(items.at(-1)?.index ?? Infinity) < rows.length - 1 && (
        <Button className="jump-button" icon={ArrowDown} onClick={() => virtualizer.scrollToEnd()}>
          Latest
        </Button>
      )}
    </>
  );
}

export function ConversationView({ pane }: { pane: PaneSummary }): ReactNode {
  const [conversation] = useState(() => getConversation(toPaneParams(pane)));
  const [retryCount, setRetryCount] = useState(0);
  const { rows, isLoaded, hasEarlierEvents, error } = conversation.store.useValue();
  // The stream ends with the pane's process, so each new process needs a new one.
  useEffect(() => conversation.subscribe(), [conversation, pane.pid, pane.alive, retryCount]);
  const hasRows = rows.length > 0 || hasEarlierEvents;
  return (
    <div className="conversation">
      {error && <ErrorNotice error={error} onRetry={() => setRetryCount(retryCount + 1)} />}
      {!isLoaded && !error && <Loading />}
      {hasRows && <RowList conversation={conversation} isAlive={pane.alive} />}
      {isLoaded && !hasRows && !error && (
        <EmptyState icon={MessagesSquare} title="No messages yet">
          <p>Messages and tool calls appear here when the agent reports them. The terminal shows its screen.</p>
        </EmptyState>
      )}
    </div>
  );
}
