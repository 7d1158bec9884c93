import { MessageSquare, Send, Trash2 } from 'lucide-react';
import { type ReactNode, useEffect, useEffectEvent, useState } from 'react';
import { describeSentComments, formatLocation, getShortName } from '#client/fan-text';
import { parsePatch, type PatchLine } from '#client/patch';
import { FleetError } from '#protocol/errors';
import type { Params } from '#protocol/methods';
import type { Comment } from '#protocol/methods/review';
import type { ComparisonRow } from '#protocol/methods/verification';
import { formatCount, sanitizeLine, sanitizeLines } from '#protocol/text';
import { Button, IconButton } from '../../components/button.tsx';
import { ErrorNotice, Loading, MessageText, Notice } from '../../components/feedback.tsx';
import { Field, FormDialog } from '../../components/form-dialog.tsx';
import { Badge } from '../../components/state-badge.tsx';
import { showToast, useAction } from '../../components/toast.tsx';
import { daemon, keepSubscribed } from '../../connection/daemon.ts';
import { useQuery } from '../../connection/hooks.ts';
import { useHasFullAccess } from '../../connection/session.ts';
import { DiffView } from './diff-view.tsx';

/** Bounds the page's memory. The rest of a larger patch is not shown. */
const MAX_PATCH_LENGTH = 8 * 1024 * 1024;
const NO_COMMENTS: Comment[] = [];

interface Patch {
  lines: PatchLine[];
  /** Absent if the patch is truncated, or if its host runs release 0.1.0, which has no comments. */
  version?: Params<'comment.add'>['version'];
  isTruncated?: boolean;
  error?: FleetError;
}

/** Loads the diff again when `revision` changes. The previous one is shown until then. */
function usePatch(params: Pick<Params<'diff'>, 'attempts' | 'sinceReview'>, revision: string): Patch | undefined {
  const key = JSON.stringify(params);
  const [state, setState] = useState<Patch & { key: string }>();
  const subscribe = useEffectEvent(() => {
    let [text, decoder] = ['', new TextDecoder()];
    const unsubscribe = keepSubscribed('diff', {
      getParams() {
        [text, decoder] = ['', new TextDecoder()];
        return { ...params, stat: false, forPerson: true };
      },
      onMessage(chunk) {
        text += decoder.decode(chunk, { stream: true });
        if (text.length <= MAX_PATCH_LENGTH) return;
        unsubscribe();
        setState({ key, lines: parsePatch(text), isTruncated: true });
      },
      onDisconnect: (error) => setState((last) => (last?.key === key ? last : { key, lines: [], error })),
      onEnd(outcome) {
        if ('error' in outcome) return setState({ key, lines: [], error: outcome.error });
        const { base, to: commit } = outcome.value;
        setState({ key, lines: parsePatch(text), version: base === undefined ? undefined : { base, commit } });
      },
    });
    return unsubscribe;
  });
  useEffect(() => subscribe(), [key, revision]);
  return state?.key === key ? state : undefined;
}

interface ChangesProps {
  row: ComparisonRow;
  others: ComparisonRow[];
  /** The fan's origin host, which stores the comments. */
  host: string | undefined;
  /** Changes when the comments may have changed. */
  revision: string;
}

/** An attempt's diff, with its comments. */
export function Changes({ row, others, host, revision }: ChangesProps): ReactNode {
  const { address } = row;
  const hasFullAccess = useHasFullAccess();
  const { run, isPending } = useAction();
  /** `base`, `review`, or the address of another attempt. */
  const [start, setStart] = useState('base');
  const other = others.find((each) => each.address === start);
  const attempts = other ? [other.address, address] : [address];
  const patch = usePatch({ attempts, sinceReview: start === 'review' }, `${row.commit} ${other?.commit}`);
  const version = other ? undefined : patch?.version;
  const commentQuery = useQuery('comment.ls', version && { fan: address, version }, revision);
  const comments = commentQuery.data?.comments ?? NO_COMMENTS;
  const pendingIds = comments.flatMap(({ id, state }) => (state === 'pending' ? id : []));
  // A draft has its own version, because the diff may be replaced while the user writes.
  const [draft, setDraft] = useState<Pick<Patch, 'version'> & { line: PatchLine }>();

  const sendComments = async (): Promise<void> => {
    const [outcome] = (await daemon.call('comment.send', { fan: address, ids: pendingIds })).attempts;
    commentQuery.reload();
    if (outcome) showToast(outcome.error ? FleetError.fromBody(outcome.error) : describeSentComments(outcome));
  };
  const removeComment = (id: string): void =>
    run(() => daemon.call('comment.rm', { host, ids: [id] }).then(commentQuery.reload));
  const renderComment = (comment: Comment): ReactNode => (
    <article className="diff-comment" aria-label={`Comment on ${formatLocation(comment)}`}>
      <div className="row">
        <MessageSquare />
        <strong>{comment.author === 'user' ? 'You' : sanitizeLine(comment.author)}</strong>
        <span className="muted truncate grow">{sanitizeLine(formatLocation(comment))}</span>
        <Badge tone={comment.state === 'pending' ? 'warning' : 'neutral'}>{comment.state}</Badge>
        {hasFullAccess && (
          <IconButton
            icon={Trash2}
            label="Remove comment"
            disabled={isPending}
            onClick={() => removeComment(comment.id)}
          />
        )}
      </div>
      <p>{sanitizeLines(comment.text)}</p>
    </article>
  );
  const error = patch?.error ?? commentQuery.error;
  const toolbar = (
    <>
      <select
        className="input"
        aria-label="Compare with"
        value={start}
        onChange={({ target }) => setStart(target.value)}
      >
        <option value="base">Against the base</option>
        <option value="review">Since the last review</option>
        {others.map((each) => (
          <option key={each.address} value={each.address}>
            Against {getShortName(each.name)}
          </option>
        ))}
      </select>
      {hasFullAccess && pendingIds.length > 0 && (
        <Button variant="primary" icon={Send} disabled={isPending} onClick={() => run(sendComments)}>
          Send {formatCount(pendingIds.length, 'comment')}
        </Button>
      )}
    </>
  );
  return (
    <>
      <DiffView
        lines={patch?.lines}
        comments={comments}
        renderComment={renderComment}
        toolbar={toolbar}
        // The old side of a diff since the last review is in neither the attempt nor its base.
        canComment={({ location }) => hasFullAccess && !!version && (start === 'base' || location?.side === 'new')}
        onComment={(line) => setDraft({ line, version })}
      >
        {!patch && <Loading />}
        {error && <ErrorNotice error={error} />}
        {patch?.lines.length === 0 && !error && <p className="diff-empty">No changes</p>}
        {patch?.isTruncated && (
          <Notice tone="warning">
            <MessageText text={`This diff is truncated. \`fleet diff ${attempts.join(' ')}\` shows all of it.`} />
          </Notice>
        )}
      </DiffView>
      {draft && (
        <FormDialog
          title={formatLocation(draft.line.location!)}
          submitLabel="Add comment"
          onClose={() => setDraft(undefined)}
          onSubmit={async ({ text = '' }) => {
            await daemon.call('comment.add', {
              attempt: address,
              ...draft.line.location!,
              text,
              version: draft.version,
            });
            commentQuery.reload();
          }}
        >
          <pre className="code-block truncate">{sanitizeLine(draft.line.text.trim())}</pre>
          <Field label="Comment">
            <textarea className="input" name="text" rows={4} required />
          </Field>
        </FormDialog>
      )}
    </>
  );
}
