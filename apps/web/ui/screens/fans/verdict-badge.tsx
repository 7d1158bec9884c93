import { BadgeCheck, Check, CircleDashed, Equal, Eye, type LucideIcon, TriangleAlert, X } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Verdict } from '#protocol/methods/verification';
import type { Tone } from '../../components/feedback.tsx';
import { Badge } from '../../components/state-badge.tsx';

const VERDICT_STYLES: Record<Verdict, { label: string; icon: LucideIcon; tone: Tone }> = {
  fixed: { label: 'Fixed', icon: BadgeCheck, tone: 'good' },
  passing: { label: 'Passing', icon: Check, tone: 'busy' },
  needs_review: { label: 'Needs review', icon: Eye, tone: 'warning' },
  suspect: { label: 'Suspect', icon: TriangleAlert, tone: 'warning' },
  failing: { label: 'Failing', icon: X, tone: 'bad' },
  unchanged: { label: 'Unchanged', icon: Equal, tone: 'neutral' },
  unverified: { label: 'Unverified', icon: CircleDashed, tone: 'neutral' },
};

/** `verdict` is a string, because a newer host may have more verdicts. */
export function VerdictBadge({ verdict }: { verdict: string }): ReactNode {
  if (!Object.hasOwn(VERDICT_STYLES, verdict)) return <Badge>{verdict}</Badge>;
  const { label, icon: Icon, tone } = VERDICT_STYLES[verdict as Verdict];
  return (
    <Badge tone={tone}>
      <Icon />
      {label}
    </Badge>
  );
}
