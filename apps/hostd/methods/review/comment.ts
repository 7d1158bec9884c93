import { isAbsolute, join, relative, resolve } from 'node:path';
import { createDeniedError } from '#arbiter/authorize';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { runSerialized } from '#protocol/keyed-mutex';
import type { Result } from '#protocol/methods';
import type { Comment } from '#protocol/methods/review';
import { type ChangesVersion, recordReview } from '#worktree/last-review';
import { getAttemptRef } from '#worktree/refs';
import { checkPromptSize } from '../../agents/launch.ts';
import { requireAttemptLink } from '../../fans/attempt-host.ts';
import type { AttemptHosts } from '../../fans/attempt-hosts.ts';
import type { Dependencies } from '../../fans/dependencies.ts';
import { type Attempt, type Fan, getAttemptPaneName } from '../../fans/fan-store.ts';
import type { SendResult } from '../../panes/pane.ts';
import type { StoredComment } from '../../review/comment-store.ts';
import {
  addComment,
  describeComment,
  formatCommentsPrompt,
  locateComments,
  parseCommentText,
} from '../../review/comments.ts';
import type { ReviewService } from '../../review/review-service.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { routeToAttempt, routeToFan } from '../../rpc/resolve-attempt.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { sendPrompt } from '../panes/send.ts';
import { getRepositoryRelativePath, requireOriginFan } from '../verification/resolve-attempts.ts';

type CommentDependencies = Dependencies<'panes' | 'fans' | 'links'> & {
  attemptHosts: AttemptHosts;
  reviews: ReviewService;
};
type SendOutcome = Result<'comment.send'>['attempts'][number];

async function readVersion(
  { attemptHosts }: CommentDependencies,
  fan: Fan,
  attempt: Attempt,
  env: Environment,
): Promise<ChangesVersion> {
  const { base, commit } = (await attemptHosts.getByAttempt(attempt).getLatestSnapshot(fan, attempt, env)).changes;
  return { base, commit };
}

function requireIds(ids: string[], comments: StoredComment[], hint: string): void {
  const missingId = ids.find((id) => !comments.some((comment) => comment.id === id));
  if (missingId !== undefined) throw new FleetError('not_found', `there is no comment "${missingId}"`, hint);
}

/** A reviewer comments only on the copies that it was given. Its working directory and environment are not used. */
async function addFinding(
  call: Call<'comment.add'>,
  { panes, fans, reviews }: CommentDependencies,
): Promise<[Fan, StoredComment]> {
  const { caller, params } = call;
  const spec = caller.role === 'pane' ? panes.get(caller.id ?? '')?.spec : undefined;
  const fan = fans.all().find(({ id }) => id === spec?.review?.fanId);
  if (!spec?.review || !fan)
    throw createDeniedError('only the owner, or a pane that `fleet review` started, may comment');
  const { attempts, directory } = spec.review;
  const attempt = attempts.find(({ name }) => [name, `${fan.name}/${name}`].includes(params.attempt));
  if (!attempt) {
    const hint = `Name one of ${attempts.map(({ name }) => name).join(', ')}.`;
    throw new FleetError('not_found', `"${params.attempt}" is not part of this review`, hint);
  }
  const { name, ...version } = attempt;
  const { file, line, side } = params;
  const pathsInCopy = [directory, spec.cwd].map((from) => relative(join(directory, name), resolve(from, file)));
  const draft = {
    attempt: name,
    version,
    line,
    side,
    text: parseCommentText(params.text),
    reviewer: spec.program.agent,
  };
  return [
    fan,
    await addComment(reviews.comments, fan, { ...draft, paths: [file, ...pathsInCopy] }, process.env as Environment),
  ];
}

async function addUserComment(
  call: Call<'comment.add'>,
  dependencies: CommentDependencies,
): Promise<[Fan, StoredComment]> {
  const { params } = call;
  const { file, line, side } = params;
  const text = parseCommentText(params.text);
  const { attempt } = dependencies.fans.attempt(params.attempt);
  const origin = await call.getOrigin();
  const { fan } = await requireOriginFan(dependencies.fans, params.attempt, origin);
  const version = params.version ?? (await readVersion(dependencies, fan, attempt, origin.env));
  const fromCwd = isAbsolute(file)
    ? (getRepositoryRelativePath(fan, file) ?? file)
    : join(getRepositoryRelativePath(fan, params.origin?.cwd) ?? '', file);
  const draft = { attempt: attempt.name, version, line, side, text };
  return [fan, await addComment(dependencies.reviews.comments, fan, { ...draft, paths: [file, fromCwd] }, origin.env)];
}

export const commentAddMethod = defineMethod({
  name: 'comment.add',
  permission: 'identified',
  // A reviewer runs on the fan's origin host.
  locate: (params, context, services) =>
    context.caller.role === 'owner'
      ? routeToAttempt(params, context, services)
      : { host: context.registry.local, params },
  async handle(call, dependencies: CommentDependencies) {
    const [fan, comment] = await (call.caller.role === 'owner' ? addUserComment : addFinding)(call, dependencies);
    return { attempt: call.getAddress(`${fan.name}/${comment.attempt}`), ...describeComment(comment, comment) };
  },
});

export const commentLsMethod = defineMethod({
  name: 'comment.ls',
  permission: 'owner',
  locate: ({ fan, ...params }, context, services) =>
    fan === undefined ? routeToHost(params, context) : routeToFan({ ...params, fan }, context, services),
  async handle(call, dependencies: CommentDependencies) {
    const { fans, reviews } = dependencies;
    const { params } = call;
    const origin = await call.getOrigin();
    const commentedFans = (): Fan[] => fans.listOpen().filter((fan) => reviews.comments.list(fan).length > 0);
    const comments: Comment[] = [];
    for (const name of params.fan === undefined ? commentedFans().map((fan) => fan.name) : [params.fan]) {
      const { fan, attempts } = await requireOriginFan(fans, name, origin);
      const stored = reviews.comments.list(fan);
      const lists = attempts.map(async (attempt): Promise<Comment[]> => {
        const own = stored.filter((comment) => comment.attempt === attempt.name);
        if (own.length === 0) return [];
        const version = params.version ?? (await readVersion(dependencies, fan, attempt, origin.env));
        const address = call.getAddress(getAttemptPaneName(fan, attempt));
        return (await locateComments(fan, own, version, origin.env)).map((comment) => ({
          attempt: address,
          ...comment,
        }));
      });
      comments.push(...(await Promise.all(lists)).flat());
    }
    return { comments };
  },
});

export const commentRmMethod = defineMethod({
  name: 'comment.rm',
  permission: 'owner',
  locate: routeToHost,
  async handle({ params: { ids } }, { fans, reviews: { comments: store } }: CommentDependencies) {
    const isSelected = ({ id }: StoredComment): boolean => ids.includes(id);
    const affectedFans = fans.all().filter((fan) => store.list(fan).some(isSelected));
    const hint = 'Nothing was removed. `fleet comment ls` lists the ids. For a fan of another host, add --host.';
    requireIds(
      ids,
      affectedFans.flatMap((fan) => store.list(fan)),
      hint,
    );
    for (const fan of affectedFans) await store.update(fan, (comments) => comments.filter((each) => !isSelected(each)));
    return { removed: [...new Set(ids)] };
  },
});

async function deliverPrompt(
  call: Call<'comment.send'>,
  dependencies: CommentDependencies,
  { name, attempt, text }: { name: string; attempt: Attempt; text: string },
): Promise<Pick<SendResult, 'delivery'>> {
  checkPromptSize(text);
  const link = requireAttemptLink(dependencies, attempt);
  if (link) return link.call('send', { pane: name, text, enter: true });
  const pane = dependencies.panes.findByName(name);
  if (!pane)
    throw new FleetError('not_running', `${name} has no pane`, 'Restore and resume it, then send the comments.');
  return sendPrompt({ caller: call.caller, getPane: () => pane }, { text, raw: false }, true);
}

/** Comments are marked only after their delivery, so an interruption never loses one. */
async function sendComments(
  call: Call<'comment.send'>,
  dependencies: CommentDependencies,
  { fan, attempt, env }: { fan: Fan; attempt: Attempt; env: Environment },
): Promise<Partial<SendOutcome>> {
  const { ids } = call.params;
  const store = dependencies.reviews.comments;
  const candidates = store
    .list(fan)
    .filter(
      (comment) => comment.attempt === attempt.name && (ids ? ids.includes(comment.id) : comment.sentAt === undefined),
    );
  if (candidates.length === 0) return {};
  const located = await locateComments(fan, candidates, await readVersion(dependencies, fan, attempt, env), env);
  const outdated = ids ? [] : located.flatMap(({ id, state }) => (state === 'outdated' ? id : []));
  const selected = candidates.filter(({ id }) => !outdated.includes(id));
  const newest = selected.at(-1);
  if (!newest) return { outdated };
  const sent = selected.map(({ id }) => id);
  const text = formatCommentsPrompt(located.filter(({ id }) => sent.includes(id)));
  const { delivery } = await deliverPrompt(call, dependencies, {
    name: getAttemptPaneName(fan, attempt),
    attempt,
    text,
  });
  const sentAt = Date.now();
  await store.update(fan, (comments) => comments.map((each) => (sent.includes(each.id) ? { ...each, sentAt } : each)));
  // The agent may have continued since, and nobody has read that work.
  if (newest.sentAt === undefined)
    await recordReview(fan.repository, getAttemptRef(fan.name, attempt.name), newest.version, env);
  return { sent, outdated, delivery };
}

export const commentSendMethod = defineMethod({
  name: 'comment.send',
  permission: 'owner',
  locate: routeToFan,
  async handle(call, dependencies: CommentDependencies) {
    const origin = await call.getOrigin();
    const { fan, attempts } = await requireOriginFan(dependencies.fans, call.params.fan, origin);
    const comments = dependencies.reviews.comments
      .list(fan)
      .filter(({ attempt }) => attempts.some(({ name }) => name === attempt));
    requireIds(
      call.params.ids ?? [],
      comments,
      `Nothing was sent. \`fleet comment ls ${call.params.fan}\` lists the ids.`,
    );
    const outcomes = attempts.map(async (attempt): Promise<SendOutcome> => {
      const outcome = await runSerialized(`comments ${fan.id} ${attempt.name}`, () =>
        sendComments(call, dependencies, { fan, attempt, env: origin.env }),
      ).catch((error: unknown) => ({ error: FleetError.from(error).toBody() }));
      const name = call.getAddress(getAttemptPaneName(fan, attempt));
      return { name, sent: [], outdated: [], delivery: null, error: null, ...outcome };
    });
    return { attempts: await Promise.all(outcomes) };
  },
});
