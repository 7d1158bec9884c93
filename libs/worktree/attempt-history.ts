import { z } from 'zod';
import { computeDigest } from '#protocol/digest';
import { buildDiffTreeArgs } from './commits.ts';
import { FATAL_EXIT, type Git, FALSE_EXIT } from './git.ts';
import { joinWithNewline } from './parse-output.ts';
import { readReflog } from './refs.ts';

// Separates the commits that an attempt made from upstream commits: those of the user or of a remote.

/**
 * Upstream commits that HEAD was based on before an operation that may have preserved their content: a rebase or an
 * amend copies commits, and `reset --soft` leaves the files. `isCarried` is true if no checkout or reset came
 * afterwards.
 */
export const formerBaseSchema = z.object({
  commits: z.array(z.hex()).min(1),
  operation: z.enum(['rebase', 'amend', 'reset']),
  isCarried: z.boolean(),
});
export type FormerBase = z.infer<typeof formerBaseSchema>;

export interface AttemptHistory {
  /** The newest upstream commits below the attempt's own, in first-parent order. One may be an ancestor of another. */
  upstream: string[];
  /** Oldest first. */
  formerBases: FormerBase[];
  /** Fetched commits that are built on the attempt's own, so that the two cannot be separated by ancestry. */
  interleaved: string[];
  /** The attempt's own commits that are cherry-picks of upstream commits, parents first. */
  cherryPicks: string[];
}

export interface HistoryQuery {
  /** The commit at which the attempt's branch started. */
  start: string;
  /** When the fan was created, in milliseconds. */
  startedAt: number;
  /** A snapshot of the attempt, followed by the heads of a merge that is in progress. */
  heads: string[];
  /** Whether HEAD and FETCH_HEAD of `git` are those of the attempt's worktree. */
  hasWorktree: boolean;
  /** The user's checkout, if it is on this host. */
  checkout: Git | undefined;
  knownUpstream: string[];
  /** A ref whose reflog has the commits that `fleet update` was given. */
  ontoRef: string | undefined;
  /** The previous result. It is needed after `clean` has deleted the reflog or git has expired it. */
  previous: { snapshot: string; upstream: string[]; cherryPicks?: string[] } | undefined;
}

export interface ReflogEntry {
  commit: string;
  ref: string;
  seconds: number;
  /** Such as `commit (amend)` or `merge main`. */
  action: string;
  detail: string;
}

interface GraphNode {
  parents: string[];
  seconds: number;
  isSnapshot: boolean;
  /** In `AUTHORSHIP_FORMAT`. */
  authorship: string;
}

/** The action of the reflog entry that `fleet update` writes. */
export const UPDATE_ACTION = 'fleet update';

/** A cherry-pick or a rebase preserves these fields of a commit. */
const AUTHORSHIP_FORMAT = '%at %ae %s';

/** Parses the output of `log --walk-reflogs --date=unix --format='%H %gD %gs'`. */
export function parseReflog(output: string): ReflogEntry[] {
  const records = output.matchAll(/(?<=^|\n)(\w+) ([^ \n]+)@\{(\d+)\} ([^\n]*?)(?:: ([^\n]*))?(?=\n|$)/g);
  return Array.from(records, ([, commit = '', ref = '', seconds, action = '', detail = '']) => ({
    commit,
    ref,
    seconds: Number(seconds),
    action,
    detail,
  }));
}

async function listReflogEntries(git: Git, refs: string): Promise<ReflogEntry[]> {
  return parseReflog(await readReflog(git, '%H %gD %gs', refs));
}

function createsCommit({ action, detail }: ReflogEntry): boolean {
  const isCreatingAction = /^(commit|cherry-pick|revert|am)\b|\((pick|continue|reword|edit|squash|fixup|merge)\)$/;
  return detail.startsWith('Merge made by') || (isCreatingAction.test(action) && detail !== 'fast-forward');
}

async function listCommits(git: Git, revisions: string[], flags: string[] = []): Promise<string[]> {
  const input = joinWithNewline([...new Set(revisions)]);
  const output = await git.run(['rev-list', '--ignore-missing', ...flags, '--stdin'], { input });
  return output.toString().split('\n').slice(0, -1);
}

/** Returns the commits that are reachable from `heads` but not from `start`, parents first. */
async function readGraph(git: Git, heads: string[], start: string): Promise<Map<string, GraphNode>> {
  if (heads.every((head) => head === start)) return new Map();
  const format = `--format=%H%x00%P%x00%ct%x00%ce%x00%s%x00${AUTHORSHIP_FORMAT}`;
  const flags = ['--topo-order', '--reverse', '--no-commit-header', format];
  const lines = await listCommits(git, [...heads, `^${start}`], flags);
  return new Map(
    lines.map((line) => {
      const [id = '', parents = '', seconds, email, subject = '', authorship = ''] = line.split('\0');
      const isSnapshot = email === 'fleet@localhost' && subject.startsWith('Snapshot of ');
      return [id, { parents: parents.match(/\w+/g) ?? [], seconds: Number(seconds), isSnapshot, authorship }];
    }),
  );
}

/**
 * Returns every commit that the checkout's HEAD, or a branch older than the fan, has pointed to. Newer branches may be
 * an agent's. Also returns the targets of `fleet update`.
 */
async function listUserCommits(git: Git, { checkout, startedAt, ontoRef }: HistoryQuery): Promise<string[]> {
  const [branches, targets, visited, head] = await Promise.all([
    listReflogEntries(git, '--branches'),
    ontoRef ? listReflogEntries(git, ontoRef) : [],
    checkout ? listReflogEntries(checkout, 'HEAD') : [],
    checkout?.resolveRef('HEAD', [FALSE_EXIT, FATAL_EXIT]),
  ]);
  const createdAt = new Map(branches.map(({ ref, seconds }) => [ref, seconds]));
  const userEntries = branches.filter(({ ref }) => (createdAt.get(ref) ?? 0) < Math.floor(startedAt / 1000));
  return [...userEntries, ...targets, ...visited].map(({ commit }) => commit).concat(head ?? []);
}

/**
 * Returns the revisions that were fetched from a remote. Updates by a push are excluded, because those commits may be
 * the attempt's.
 */
async function listFetchedCommits(git: Git, reflog: ReflogEntry[], hasWorktree: boolean): Promise<string[]> {
  const tracking = (await listReflogEntries(git, '--remotes')).filter(({ action }) => action !== 'update by push');
  const pulled = reflog.filter(
    ({ action, detail }) => /^pull\b/.test(action) || `${action} ${detail}`.includes('FETCH_HEAD'),
  );
  return [
    ...tracking.map(({ commit }) => commit),
    ...pulled.flatMap((entry) => {
      if (entry.detail.startsWith('Merge made by')) return `${entry.commit}^2`;
      return createsCommit(entry) || /\((finish|abort)\)$/.test(entry.action) ? [] : entry.commit;
    }),
    ...(hasWorktree ? ['FETCH_HEAD'] : []),
  ];
}

/** A commit counts as upstream only with evidence, because a false positive would drop the attempt's work. */
async function classifyCommits(
  git: Git,
  graph: Map<string, GraphNode>,
  reflog: ReflogEntry[],
  query: HistoryQuery,
): Promise<{ ownCommits: Set<string>; interleaved: string[] }> {
  const { start, startedAt, previous, knownUpstream, hasWorktree } = query;
  const created = new Set(reflog.filter(createsCommit).map(({ commit }) => commit));
  const ownCommits = new Set([...graph].flatMap(([id, { isSnapshot }]) => (isSnapshot || created.has(id) ? id : [])));
  const unknown = [...graph.keys()].filter((id) => !ownCommits.has(id));
  const interleaved: string[] = [];
  if (unknown.length === 0) return { ownCommits, interleaved };

  const [userEntries, fetched] = await Promise.all([
    listUserCommits(git, query),
    listFetchedCommits(git, reflog, hasWorktree),
  ]);
  const local = [start, ...userEntries, ...knownUpstream, ...(previous?.upstream ?? [])];
  const listCommitsExcluding = async (commits: string[], excluded: string[]): Promise<Set<string>> =>
    new Set(await listCommits(git, [...commits, ...excluded.map((id) => `^${id}`)]));
  const [notLocal, notFetched, previouslyOwn] = await Promise.all([
    listCommitsExcluding(unknown, local),
    listCommitsExcluding(unknown, [start, ...fetched]),
    previous && listCommitsExcluding([previous.snapshot], [start, ...previous.upstream]),
  ]);
  for (const id of unknown) {
    const { parents, seconds } = graph.get(id) as GraphNode;
    const isNew = seconds >= Math.floor(startedAt / 1000);
    if (notLocal.has(id) && parents.some((parent) => ownCommits.has(parent))) {
      ownCommits.add(id);
      if (!notFetched.has(id)) interleaved.push(id);
    } else if (previouslyOwn?.has(id) || (isNew && notLocal.has(id) && notFetched.has(id))) ownCommits.add(id);
  }
  return { ownCommits, interleaved };
}

/** Ignores line numbers and context. Unlike `git patch-id`, it does not ignore whitespace. */
async function computePatchDigest(git: Git, commit: string): Promise<string> {
  const patch = await git.run(buildDiffTreeArgs(`${commit}^`, commit, ['--binary', '--unified=0', '--no-renames']));
  return computeDigest(patch.toString('latin1').replace(/(?<=\n)(index|@@) [^\n]*/g, ''));
}

/**
 * Returns those of `commits`, the attempt's current own commits, that copy a commit of the checkout's HEAD or a fetched
 * descendant of `start`. A copy from any other branch is a backport: the checkout gets it only through `keep`.
 */
async function findCherryPicks(
  git: Git,
  commits: Map<string, GraphNode>,
  { graph, ownCommits, reflog }: { graph: Map<string, GraphNode>; ownCommits: Set<string>; reflog: ReflogEntry[] },
  { start, checkout, hasWorktree, previous }: HistoryQuery,
): Promise<string[]> {
  const listCreated = (actions: RegExp): string[] =>
    reflog.flatMap(({ action, commit }) => (actions.test(action) ? commit : []));
  const picked = new Set(listCreated(/cherry-pick/).map((id) => graph.get(id)?.authorship));
  // The user may have copied a commit that the agent wrote.
  const authored = new Set(listCreated(/^commit$/));
  const found = new Set(previous?.cherryPicks);
  const candidates = [...commits].filter(
    ([id, { parents, authorship }]) =>
      !found.has(id) && parents.length === 1 && picked.has(authorship) && !authored.has(id),
  );
  if (candidates.length > 0) {
    const flags = ['--min-parents=1', '--max-parents=1', '--no-commit-header', `--format=%H%x00${AUTHORSHIP_FORMAT}`];
    const head = await checkout?.resolveRef('HEAD', [FALSE_EXIT, FATAL_EXIT]);
    const fetched = await listFetchedCommits(git, reflog, hasWorktree);
    const lines = await Promise.all([
      head ? listCommits(git, [head, `^${start}`], flags) : [],
      listCommits(git, [...fetched, `^${start}`], [...flags, '--ancestry-path']),
    ]);
    const originals = new Map<string, string[]>(candidates.map(([, { authorship }]) => [authorship, []]));
    for (const [id = '', authorship = ''] of lines.flat().map((line) => line.split('\0')))
      if (!ownCommits.has(id)) originals.get(authorship)?.push(id);
    for (const [id, { authorship }] of candidates) {
      for (const original of new Set(originals.get(authorship)))
        if ((await computePatchDigest(git, original)) === (await computePatchDigest(git, id))) found.add(id);
    }
  }
  return [...commits.keys()].filter((id) => found.has(id));
}

/**
 * Returns the operations in `reflog` that may have preserved the content of another base, oldest first. `from` is HEAD
 * before the operation.
 */
function listRewrites(reflog: ReflogEntry[], start: string): (Omit<FormerBase, 'commits'> & { from: string })[] {
  let [isCarried, hasRevert, isAborted] = [true, false, false];
  const rewrites = reflog.flatMap(({ commit, action }, index) => {
    const from = reflog[index + 1]?.commit ?? start;
    // An aborted rebase changes nothing.
    const isSkipped = isAborted || action.endsWith('(abort)');
    isAborted = isSkipped && !action.endsWith('(start)');
    if (isSkipped || commit === from) return [];
    hasRevert ||= action === 'revert';
    isCarried &&= !['checkout', 'reset', UPDATE_ACTION].includes(action);
    if (action === 'commit (amend)') return { from, operation: 'amend' as const, isCarried };
    if (action.endsWith('(start)')) return { from, operation: 'rebase' as const, isCarried };
    // After a revert, files that equal their state before the reset are the agent's work.
    return action === 'reset' && !hasRevert ? { from, operation: 'reset' as const, isCarried } : [];
  });
  return rewrites.reverse();
}

export async function readAttemptHistory(git: Git, query: HistoryQuery): Promise<AttemptHistory> {
  const { start, heads, hasWorktree } = query;
  const reflog = hasWorktree ? await listReflogEntries(git, 'HEAD') : [];
  const rewrites = listRewrites(reflog, start);
  const visitedCommits = reflog.map(({ commit }) => commit);
  const graph = await readGraph(git, [...heads, ...visitedCommits], start);
  const { ownCommits, interleaved } = await classifyCommits(git, graph, reflog, query);
  const listAncestors = (commits: string[]): string[] => {
    const [visited, stack] = [new Set<string>(), commits.toReversed()];
    for (let id = stack.pop(); id !== undefined; id = stack.pop()) {
      if (!visited.has(id) && ownCommits.has(id)) stack.push(...(graph.get(id)?.parents.toReversed() ?? []));
      visited.add(id);
    }
    return [...visited];
  };
  const findUpstream = (commits: string[]): string[] => {
    const ancestors = listAncestors(commits);
    const found = ancestors.filter((id) => !ownCommits.has(id));
    if (found.length > 0) return found;
    // An orphan branch or an amended root commit has no upstream ancestor. Its files come from the previous HEAD.
    const index = Math.max(...ancestors.map((id) => visitedCommits.lastIndexOf(id)));
    const before = index < 0 ? undefined : visitedCommits[index + 1];
    return before ? findUpstream([before]) : (query.previous?.upstream ?? [start]);
  };
  const current = new Set(listAncestors(heads));
  const currentOwn = new Map([...graph].filter(([id]) => current.has(id) && ownCommits.has(id)));
  return {
    cherryPicks: await findCherryPicks(git, currentOwn, { graph, ownCommits, reflog }, query),
    upstream: findUpstream(heads),
    formerBases: rewrites.map(({ from, ...rest }) => ({ ...rest, commits: findUpstream([from]) })),
    interleaved: interleaved.filter((id) => current.has(id)),
  };
}
