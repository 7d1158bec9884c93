import { LoaderCircle } from 'lucide-react';
import type { ReactNode } from 'react';
import { formatUsage } from '#arbiter/usage';
import { getShortName } from '#client/fan-text';
import type { PaneSummary } from '#protocol/methods/inbox';
import type { CheckProgress, ComparisonRow } from '#protocol/methods/verification';
import { formatCount, sanitizeLine } from '#protocol/text';
import { getPaneState, Badge, StateIcon } from '../../components/state-badge.tsx';
import { VerdictBadge } from './verdict-badge.tsx';

/** More runs are drawn as one bar. */
const MAX_RUN_MARKS = 40;

interface RunBarProps {
  label: string;
  runs: number;
  passes: number;
  /** The number of runs that fills the width. */
  scale: number;
}

/** Draws the passes, and then the failures, which are hollow. */
function RunBar({ label, runs, passes, scale }: RunBarProps): ReactNode {
  const renderMarks = (outcome: string, count: number): ReactNode =>
    scale <= MAX_RUN_MARKS
      ? Array.from({ length: count }, (_, index) => <i key={index} data-outcome={outcome} />)
      : count > 0 && <i data-outcome={outcome} style={{ flexGrow: count }} />;
  return (
    <div className="run-bar" role="img" aria-label={`${label}: ${passes} of ${runs} runs passed`}>
      <span>{label}</span>
      <span className="run-marks">
        {renderMarks('pass', passes)}
        {renderMarks('fail', runs - passes)}
        {renderMarks('none', scale - runs)}
      </span>
      <span>
        {passes}/{runs}
      </span>
    </div>
  );
}

interface AttemptCardProps {
  row: ComparisonRow;
  pane: PaneSummary | undefined;
  /** The progress of the check that this page has started. */
  progress: CheckProgress[];
  isSelected: boolean;
  onSelect: () => void;
}

export function AttemptCard({ row, pane, progress, isSelected, onSelect }: AttemptCardProps): ReactNode {
  const current = progress.find(({ name }) => name === row.name);
  const currentBase = current && progress.find(({ name, host }) => name === 'base' && host === current.host);
  const { runs, passes } = current ?? row;
  const base = currentBase ?? { runs: row.base_runs, passes: row.base_passes };
  const scale = Math.max(runs, base.runs, current?.repeat ?? 0);
  const isChecking = current ? current.verdict === undefined : row.checking;
  const name = getShortName(row.name);
  return (
    <article className="card attempt-card" aria-label={name} data-selected={isSelected}>
      <div className="row">
        {pane && <StateIcon state={getPaneState(pane)} />}
        <button type="button" className="truncate grow" aria-pressed={isSelected} onClick={onSelect}>
          {name}
        </button>
        {isChecking ? (
          <Badge tone="busy">
            <LoaderCircle />
            Checking
          </Badge>
        ) : (
          <VerdictBadge verdict={current?.verdict ?? row.verdict} />
        )}
      </div>
      <p className="muted truncate">{sanitizeLine(pane?.message ?? row.message ?? '') || '\u00a0'}</p>
      {scale > 0 && (
        <div>
          <RunBar label="Attempt" runs={runs} passes={passes} scale={scale} />
          <RunBar label="Base" runs={base.runs} passes={base.passes} scale={scale} />
        </div>
      )}
      <p className="attempt-facts">
        <span data-tone="good">+{row.added}</span>
        <span data-tone="bad">−{row.removed}</span>
        <span>{[formatCount(row.files.length, 'file'), formatUsage(row) ?? [], row.host].flat().join(' · ')}</span>
      </p>
    </article>
  );
}
