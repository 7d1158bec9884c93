import { Check, GitPullRequestArrow, LoaderCircle, RefreshCw, SquareTerminal, TriangleAlert } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import {
  describeKeep,
  describePullRequest,
  describeUpdate,
  getShortName,
  getWarnings,
  listKeepWarnings,
} from '#client/fan-text';
import type { PaneSummary } from '#protocol/methods/inbox';
import type { ComparisonRow } from '#protocol/methods/verification';
import { formatCount, sanitizeLine, sanitizeLines } from '#protocol/text';
import { ErrorNotice, MessageText, Notice, type Tone } from '../../components/feedback.tsx';
import { CheckboxField, DialogButton, type FormValues, TextField } from '../../components/form-dialog.tsx';
import { PaneLink } from '../../components/pane-link.tsx';
import { useAction } from '../../components/toast.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useQuery } from '../../connection/hooks.ts';
import { useHasFullAccess } from '../../connection/session.ts';

/** Only the end of a run's output is shown. `fleet why` prints all of it. */
const MAX_OUTPUT_LENGTH = 16 * 1024;

function FailedRun({ row }: { row: ComparisonRow }): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  const { data, error } = useQuery('why', isOpen ? { attempt: row.address } : undefined, row.runs);
  return (
    <details onToggle={({ currentTarget }) => setIsOpen(currentTarget.open)}>
      <summary>Output of a failed run</summary>
      {error && <ErrorNotice error={error} />}
      {data && (
        <pre className="code-block" tabIndex={0}>
          {sanitizeLines(data.output?.slice(-MAX_OUTPUT_LENGTH).trimEnd() || 'It printed nothing.')}
        </pre>
      )}
    </details>
  );
}

interface AttemptPanelProps {
  row: ComparisonRow;
  pane: PaneSummary | undefined;
  /** Called after an action that changes the comparison. */
  onChange: () => void;
}

/** The reasons for an attempt's verdict, and the actions on it. */
export function AttemptPanel({ row, pane, onChange }: AttemptPanelProps): ReactNode {
  const { address } = row;
  const hasFullAccess = useHasFullAccess();
  const updating = useAction();
  const [outcome, setOutcome] = useState<{ tone: Tone; lines: string[]; url?: string | null }>();
  const warnings = [...new Set([...row.flags, ...getWarnings(row)])];

  const keepAttempt = async ({ commit, branch }: FormValues): Promise<void> => {
    const kept = await daemon.call('keep', { attempt: address, commit: commit && !branch ? true : undefined, branch });
    const keepWarnings = listKeepWarnings(kept);
    setOutcome({ tone: keepWarnings.length > 0 ? 'warning' : 'good', lines: [describeKeep(kept), ...keepWarnings] });
    onChange();
  };
  const createPullRequest = async ({ title, draft }: FormValues): Promise<void> => {
    const pushed = await daemon.call('pr', { attempt: address, title, draft: draft !== undefined });
    const lines = [...listKeepWarnings(pushed), ...describePullRequest(pushed)];
    setOutcome({ tone: pushed.state === 'pushed' ? 'warning' : 'good', lines, url: pushed.url });
  };
  const updateAttempt = async (): Promise<void> => {
    setOutcome(undefined);
    const { attempts, onto } = await daemon.call('update', { fan: address }, () => {});
    const isRebased = attempts.every(({ state }) => state === 'updated' || state === 'current');
    setOutcome({ tone: isRebased ? 'good' : 'warning', lines: attempts.map((each) => describeUpdate(each, onto)) });
    onChange();
  };

  return (
    <section className="stack attempt-panel" aria-label="Selected attempt">
      <div className="attempt-panel-header">
        <div className="grow">
          <h2>{getShortName(row.name)}</h2>
          {!warnings.includes(row.reason) && (
            <p className="muted">
              <MessageText text={row.reason} />
            </p>
          )}
        </div>
        <div className="row">
          {pane && (
            <PaneLink pane={pane} className="button">
              <SquareTerminal />
              Pane
            </PaneLink>
          )}
          {hasFullAccess && (
            <>
              <DialogButton
                label="Update"
                icon={RefreshCw}
                disabled={updating.isPending}
                title={`Update ${address}?`}
                submitLabel="Update"
                onSubmit={() => updating.run(updateAttempt)}
              >
                <p className="muted">
                  It is rebased onto the HEAD of your checkout when its turn has ended. A conflict goes to its agent.
                </p>
              </DialogButton>
              <DialogButton
                label="Pull request"
                icon={GitPullRequestArrow}
                title={`Push ${address}?`}
                submitLabel="Push"
                onSubmit={createPullRequest}
              >
                <p className="muted">This pushes its changes to a branch, and creates or updates the pull request.</p>
                <TextField label="Title (optional)" name="title" placeholder="The prompt’s first line" />
                <CheckboxField label="Create it as a draft" name="draft" />
              </DialogButton>
              <DialogButton
                label="Keep"
                icon={Check}
                variant="primary"
                title={`Keep ${address}?`}
                submitLabel="Keep"
                onSubmit={keepAttempt}
              >
                <p className="muted">
                  Its changes to {formatCount(row.files.length, 'file')} are applied to your checkout. Its verdict is{' '}
                  {row.verdict}.
                </p>
                <CheckboxField label="Commit them" name="commit" />
                <TextField label="Or commit them on a branch (optional)" name="branch" placeholder="fix/flaky-test" />
              </DialogButton>
            </>
          )}
        </div>
      </div>
      {updating.isPending && (
        <Notice tone="busy" icon={LoaderCircle}>
          Updating, as soon as its turn has ended
        </Notice>
      )}
      {outcome && (
        <Notice tone={outcome.tone} icon={outcome.tone === 'good' ? Check : TriangleAlert}>
          <MessageText text={outcome.lines.join(' ')} />{' '}
          {outcome.url && /^https?:\/\//.test(outcome.url) && (
            <a href={outcome.url} target="_blank" rel="noreferrer">
              {sanitizeLine(outcome.url)}
            </a>
          )}
        </Notice>
      )}
      {warnings.length > 0 && (
        <Notice tone="warning" icon={TriangleAlert}>
          {warnings.map((warning) => (
            <p key={warning}>{sanitizeLine(warning)}</p>
          ))}
        </Notice>
      )}
      {row.passes < row.runs && <FailedRun row={row} />}
    </section>
  );
}
