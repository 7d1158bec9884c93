import {
  Check,
  Circle,
  CircleDashed,
  CircleDot,
  CircleX,
  Hand,
  KeyRound,
  LoaderCircle,
  type LucideIcon,
  MessageCircleQuestionMark,
  RefreshCw,
  ShieldAlert,
  Sparkles,
  Square,
  TriangleAlert,
  Unplug,
  Wrench,
  ZapOff,
} from 'lucide-react';
import type { ReactNode } from 'react';
import { type DisplayState, getItemDisplayState, getPaneDisplayState } from '#arbiter/display-state';
import type { PaneSummary } from '#protocol/methods/inbox';
import type { ItemDocument } from '#protocol/views';
import type { Tone } from './feedback.tsx';

/** Each state has its own label and icon, so that none is distinguished by color alone. */
export const STATE_STYLES: Record<DisplayState, { label: string; icon: LucideIcon; tone: Tone }> = {
  approval: { label: 'Needs approval', icon: ShieldAlert, tone: 'warning' },
  question: { label: 'Question', icon: MessageCircleQuestionMark, tone: 'warning' },
  auth: { label: 'Needs sign-in', icon: KeyRound, tone: 'warning' },
  blocked: { label: 'Blocked', icon: Hand, tone: 'warning' },
  alert: { label: 'Alert', icon: TriangleAlert, tone: 'warning' },
  disconnected: { label: 'Disconnected', icon: Unplug, tone: 'bad' },
  error: { label: 'Error', icon: CircleX, tone: 'bad' },
  tool_failed: { label: 'Tool failed', icon: ZapOff, tone: 'bad' },
  generating: { label: 'Generating', icon: Sparkles, tone: 'busy' },
  tool: { label: 'Running tool', icon: Wrench, tone: 'accent' },
  working: { label: 'Working', icon: LoaderCircle, tone: 'busy' },
  setup: { label: 'Setting up', icon: RefreshCw, tone: 'busy' },
  waiting: { label: 'Waiting', icon: CircleDashed, tone: 'neutral' },
  done: { label: 'Done', icon: Check, tone: 'good' },
  idle: { label: 'Idle', icon: Circle, tone: 'neutral' },
  unknown: { label: 'Running', icon: CircleDot, tone: 'neutral' },
  killed: { label: 'Killed', icon: Square, tone: 'neutral' },
};

/** An agent that has exited with an error is disconnected. `error` is for a failed turn of one that still runs. */
function applyAgentExit(state: DisplayState, pane: PaneSummary | undefined): DisplayState {
  return state === 'error' && pane?.agent && !pane.alive ? 'disconnected' : state;
}

export const getPaneState = (pane: PaneSummary): DisplayState => applyAgentExit(getPaneDisplayState(pane), pane);

export const getItemState = (item: ItemDocument, pane: PaneSummary | undefined): DisplayState =>
  applyAgentExit(getItemDisplayState(item, pane), pane);

export function Badge({ tone = 'neutral', children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return (
    <span className="badge" data-tone={tone}>
      {children}
    </span>
  );
}

export function StateBadge({ state }: { state: DisplayState }): ReactNode {
  const { label, icon: Icon, tone } = STATE_STYLES[state];
  return (
    <Badge tone={tone}>
      <Icon />
      {label}
    </Badge>
  );
}

export function StateIcon({ state }: { state: DisplayState }): ReactNode {
  const { label, icon: Icon, tone } = STATE_STYLES[state];
  return (
    <span className="state-icon" data-tone={tone} role="img" aria-label={label} title={label}>
      <Icon />
    </span>
  );
}
