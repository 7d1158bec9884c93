import {
  Ban,
  Brain,
  Check,
  ChevronRight,
  CircleDashed,
  CircleX,
  FoldVertical,
  Hourglass,
  LoaderCircle,
  type LucideIcon,
  MessageCircleQuestionMark,
  RefreshCw,
  ShieldAlert,
  ShieldCheck,
  ZapOff,
} from 'lucide-react';
import { memo, type ReactNode, useState } from 'react';
import { sanitizeLine, sanitizeLines } from '#protocol/text';
import { EditDiff } from '../../components/edit-diff.tsx';
import type { Tone } from '../../components/feedback.tsx';
import type { NoteType, Row, ToolCall } from './conversation-rows.ts';
import { Markdown } from './markdown.tsx';

interface RowStyle {
  label: string;
  icon: LucideIcon;
  tone: Tone;
}

const TOOL_STYLES: Record<ToolCall['status'], RowStyle> = {
  pending: { label: 'Pending', icon: CircleDashed, tone: 'neutral' },
  in_progress: { label: 'Running', icon: LoaderCircle, tone: 'accent' },
  completed: { label: 'Completed', icon: Check, tone: 'good' },
  failed: { label: 'Failed', icon: ZapOff, tone: 'bad' },
  cancelled: { label: 'Cancelled', icon: Ban, tone: 'neutral' },
};

const NOTE_STYLES: Record<NoteType | 'open' | 'approved' | 'denied' | 'answered' | 'closed', RowStyle> = {
  compaction: { label: 'Conversation compacted', icon: FoldVertical, tone: 'neutral' },
  retry: { label: 'Retrying', icon: RefreshCw, tone: 'warning' },
  error: { label: 'Error', icon: CircleX, tone: 'bad' },
  usage_limit: { label: 'Usage limit', icon: Hourglass, tone: 'warning' },
  cancelled: { label: 'Interrupted', icon: Ban, tone: 'neutral' },
  open: { label: 'Asked', icon: ShieldAlert, tone: 'warning' },
  approved: { label: 'Approved', icon: ShieldCheck, tone: 'good' },
  denied: { label: 'Denied', icon: Ban, tone: 'bad' },
  answered: { label: 'Answered', icon: MessageCircleQuestionMark, tone: 'good' },
  closed: { label: 'Request closed', icon: MessageCircleQuestionMark, tone: 'neutral' },
};

function Note({ style: { label, icon: Icon, tone }, text }: { style: RowStyle; text: string }): ReactNode {
  return (
    <p className="conversation-note" data-tone={tone}>
      <Icon />
      <span>
        <strong>{label}</strong> {sanitizeLines(text)}
      </span>
    </p>
  );
}

function ToolCallBody({ call: { diffs, input, output, subject } }: { call: ToolCall }): ReactNode {
  const inputText = input === undefined || input === null ? subject : JSON.stringify(input, null, 2);
  const texts = diffs?.length ? [output] : [inputText, output];
  return (
    <>
      {diffs?.map((edit, index) => (
        <EditDiff key={index} edit={edit} />
      ))}
      {texts.filter(Boolean).map((text, index) => (
        <pre key={index} className="code-block" tabIndex={0}>
          {sanitizeLines(text!.replace(/\x1b\[[\d;]*m|\r(?=\n)/g, ''))}
        </pre>
      ))}
    </>
  );
}

interface RowProps {
  row: Row;
  /** Whether the pane runs. A row of a pane that has exited is never in progress. */
  isAlive: boolean;
  toggledKeys: Map<number, boolean>;
}

interface FoldProps extends Omit<RowProps, 'isAlive'> {
  tone: Tone;
  isOpenByDefault?: boolean;
  summary: ReactNode;
  children: ReactNode;
}

/** Renders `children` only while it is open. */
function Fold({ row, toggledKeys, tone, isOpenByDefault = false, summary, children }: FoldProps): ReactNode {
  const [toggled, setToggled] = useState(toggledKeys.get(row.key));
  const isOpen = toggled ?? isOpenByDefault;
  const toggleFold = (): void => {
    toggledKeys.set(row.key, !isOpen);
    setToggled(!isOpen);
  };
  return (
    <div className="fold" data-tone={tone}>
      <button type="button" aria-expanded={isOpen} onClick={toggleFold}>
        {summary}
        <ChevronRight className="fold-chevron" />
      </button>
      {isOpen && <div className="stack">{children}</div>}
    </div>
  );
}

export const ConversationRow = memo(({ row, isAlive, toggledKeys }: RowProps): ReactNode => {
  if (row.type === 'request')
    return <Note style={NOTE_STYLES[row.outcome ?? 'open']} text={[row.text, row.answer].filter(Boolean).join('\n')} />;
  if (row.type === 'note')
    return <Note style={NOTE_STYLES[row.note]} text={row.note === 'compaction' ? '' : row.text} />;
  if (row.type === 'tool') {
    const { name, subject, status, diffs } = row.call;
    const wasInterrupted = !isAlive && (status === 'pending' || status === 'in_progress');
    const { label, icon: Icon, tone } = TOOL_STYLES[wasInterrupted ? 'cancelled' : status] ?? TOOL_STYLES.pending;
    const summary = (
      <>
        <Icon />
        <strong className="truncate">{sanitizeLine(name)}</strong>
        <code className="truncate grow">{sanitizeLine(subject ?? '')}</code>
        <span className="fold-status">{label}</span>
      </>
    );
    return (
      <Fold {...{ row, toggledKeys, tone, summary }} isOpenByDefault={status === 'failed' || Boolean(diffs?.length)}>
        <ToolCallBody call={row.call} />
      </Fold>
    );
  }
  if (row.role === 'user') return <p className="user-message">{sanitizeLines(row.text)}</p>;
  const isStreaming = row.isStreaming && isAlive;
  if (row.role === 'agent')
    return (
      <div className="agent-message" aria-busy={isStreaming}>
        <Markdown text={row.text} />
      </div>
    );
  const summary = (
    <>
      <Brain />
      <strong>{isStreaming ? 'Thinking…' : 'Thought'}</strong>
      <span className="truncate grow muted">{sanitizeLine(row.text.slice(0, 200))}</span>
    </>
  );
  return (
    <Fold {...{ row, toggledKeys, summary }} tone="neutral">
      <Markdown text={row.text} />
    </Fold>
  );
});
