import { FleetError } from '#protocol/errors';
import type { WorkSource } from '#protocol/methods/fans';
import { type AttemptChanges, readChangeRecord } from './change-record.ts';
import { listChangedEntries } from './commits.ts';
import { FATAL_EXIT, type Git } from './git.ts';
import { findSharedWork, listMergedSources } from './inherited-work.ts';
import type { KeepPlan } from './keep-plan.ts';
import { type MergeResult, mergeTrees } from './merge.ts';
import { decodePath, type TreeEntry } from './parse-output.ts';
import { applyEntries, listChangedFiles } from './tree-edits.ts';

// Writes the commits that `keep` creates: one for all changes, or one for each of the agent's commits.

interface AgentCommit {
  /** The commit's changes are the difference from `base` to `id`. Each is a tree or a commit. */
  id: string;
  base: string;
  message: string;
  /** The GIT_AUTHOR_ variables that preserve its author. */
  author: Record<string, string>;
  /** The author date and subject, which a copy of the commit shares. */
  authorship: string;
}

interface AttemptCommits {
  commits: AgentCommit[];
  changes: AttemptChanges;
  /** The work with which the attempt started. */
  sources: WorkSource[];
}

const FLEET_EMAIL = 'fleet@localhost';

/** Commits with the user's identity, and signs the commit if commit.gpgSign is set. */
export async function commitAsUser(git: Git, tree: string, parents: string[], message: string): Promise<string> {
  if ((await git.queryText(['var', 'GIT_COMMITTER_IDENT'], [FATAL_EXIT])) === undefined) {
    const hint = 'Set user.name and user.email with `git config`, then run the command again.';
    throw new FleetError('git', 'cannot commit: git has no user name or email address', hint);
  }
  const signFlags = (await git.queryText(['config', '--type=bool', 'commit.gpgSign'])) === 'true' ? ['-S'] : [];
  const parentFlags = parents.flatMap((parent) => ['-p', parent]);
  return git.readShortText(['commit-tree', ...signFlags, ...parentFlags, tree], Buffer.from(`${message.trimEnd()}\n`));
}

/** Lists the commits in `revisions`, parents first, without merges and fleet's snapshots. */
async function listCommits(git: Git, revisions: string[]): Promise<AgentCommit[]> {
  const flags = ['--topo-order', '--reverse', '--min-parents=1', '--max-parents=1', '--no-commit-header'];
  const format = ['--encoding=UTF-8', '--date=raw', '--format=%H%n%an%n%ae%n%ad%n%ce%n%s%n%B%x00'];
  const output = await git.readText(['rev-list', ...flags, ...format, ...revisions, '--']);
  return output
    .split(/\0\n?/)
    .slice(0, -1)
    .flatMap((record) => {
      const [id = '', name = '', email = '', date, committerEmail, subject = '', ...lines] = record.split('\n');
      if (committerEmail === FLEET_EMAIL && subject.startsWith('Snapshot of ')) return [];
      const identity = name && email !== FLEET_EMAIL && { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email };
      const author = { ...identity, GIT_AUTHOR_DATE: `@${date}` };
      return { id, base: `${id}^`, message: lines.join('\n'), author, authorship: `${date} ${subject}` };
    });
}

async function listAttemptCommits(git: Git, changes: AttemptChanges): Promise<AgentCommit[]> {
  const { snapshot, head, upstream, cherryPicks } = changes;
  const commits = await listCommits(git, [snapshot, ...[head, ...upstream].map((id) => `^${id}`)]);
  return commits.filter(({ id }) => !cherryPicks?.includes(id));
}

/** Returns those of `sources` that `parent` lacks, oldest first. The uncommitted changes of each are one more commit. */
async function readEarlierAttempts(git: Git, sources: WorkSource[], parent: string): Promise<AttemptCommits[]> {
  const mergedSources = await listMergedSources(git, parent, sources);
  const mergedTrees = new Set(mergedSources.flatMap(({ tree, includedTrees }) => [tree, ...includedTrees]));
  const attempts: AttemptCommits[] = [];
  for (const { baseTree, tree, includedTrees, history } of sources) {
    const changes = history && !mergedTrees.has(tree) && (await readChangeRecord(git, history.record));
    if (!history || !changes) continue;
    const commits = await listAttemptCommits(git, changes);
    const date = `${Math.floor(history.startedAt / 1000)} +0000`;
    commits.push({
      id: tree,
      base: commits.at(-1)?.id ?? baseTree,
      message: history.subject,
      author: { GIT_AUTHOR_DATE: `@${date}` },
      authorship: `${date} ${history.subject}`,
    });
    attempts.push({ commits, changes, sources: sources.filter((source) => includedTrees.includes(source.tree)) });
  }
  return attempts;
}

/** Returns the commits of `attempts` of which `copies` has no copy from an earlier keep. */
function selectNewCommits(
  attempts: AttemptCommits[],
  copies: AgentCommit[],
): (AgentCommit & Pick<AttemptCommits, 'sources'>)[] {
  const copyCounts = new Map<string, number>();
  for (const { authorship } of copies) copyCounts.set(authorship, (copyCounts.get(authorship) ?? 0) + 1);
  return attempts
    .flatMap(({ commits, sources }) => commits.map((commit) => ({ ...commit, sources })))
    .filter(({ authorship }) => {
      const copyCount = copyCounts.get(authorship) ?? 0;
      copyCounts.set(authorship, copyCount - 1);
      return copyCount <= 0;
    });
}

/** An agent's commit may contain the work of `sources`, which was staged in its worktree, and later edits of it. */
async function mergeCommit(
  git: Git,
  { id, base }: AgentCommit,
  tip: string,
  sources: WorkSource[],
): Promise<MergeResult> {
  const merged = await mergeTrees(git, { base, ours: tip, theirs: id });
  const sourceTrees = new Set(sources.map(({ tree }) => tree));
  const shared =
    merged.conflicts.length > 0 && (await findSharedWork(git, { base, target: tip, sources }, sourceTrees));
  if (!shared) return merged;
  // Only the conflicts get a new base: elsewhere, work of `sources` that the commit omits would count as reverted.
  const conflicts = new Set(merged.conflicts);
  const entries = (await listChangedEntries(git, base, shared)).filter(({ path }) => conflicts.has(decodePath(path)));
  return mergeTrees(git, { base: await applyEntries(git, base, entries), ours: tip, theirs: id });
}

/**
 * Copies the agent's commits onto `parent`, and returns the last copy. The agent may have committed the user's
 * uncommitted work, copied files or the output of `setup`. A copy therefore changes only the paths of `finalEntries`,
 * and a file with such content, or with a conflict, gets its final content in the last commit that changes it.
 */
async function replayCommits(git: Git, plan: KeepPlan, parent: string, finalEntries: TreeEntry[]): Promise<string> {
  const { start, history } = plan;
  if (!history) return parent;
  const attempts = [
    ...(await readEarlierAttempts(git, history.sources, parent)),
    { commits: await listAttemptCommits(git, history.changes), ...history },
  ];
  const commits = selectNewCommits(attempts, await listCommits(git, [parent, `^${start}`]));
  if (commits.length === 0) return parent;
  const mixedFiles = new Set<string>();
  for (const { committed, base, snapshot, commit } of attempts.map(({ changes }) => changes)) {
    const files = await Promise.all([listChangedFiles(git, committed, base), listChangedFiles(git, snapshot, commit)]);
    for (const file of files.flat()) mixedFiles.add(file);
  }
  const lastCommitByFile = new Map<string, string>();
  for (const { id, base } of commits)
    for (const file of await listChangedFiles(git, base, id)) lastCommitByFile.set(file, id);

  const finalPaths = new Set(finalEntries.map(({ path }) => path));
  let tip = parent;
  for (const commit of commits) {
    const { id, message, author, sources } = commit;
    const merged = await mergeCommit(git, commit, tip, sources);
    const conflicts = new Set(merged.conflicts);
    const isDeferred = ({ path }: TreeEntry): boolean =>
      mixedFiles.has(decodePath(path)) || conflicts.has(decodePath(path));
    const mergedEntries = await listChangedEntries(git, tip, merged.tree);
    const tree = await applyEntries(git, tip, [
      ...mergedEntries.filter((entry) => finalPaths.has(entry.path) && !isDeferred(entry)),
      ...finalEntries.filter((entry) => lastCommitByFile.get(decodePath(entry.path)) === id && isDeferred(entry)),
    ]);
    if ((await listChangedEntries(git, tip, tree)).length > 0)
      tip = await commitAsUser(git.withEnv(author), tree, [tip], message);
  }
  return tip;
}

/**
 * Commits `tree` on top of `parent`. With `plan.history`, the agent's commits come first, and `message` is for the
 * changes that remain. `commit` is null if `parent` already has `tree`.
 */
export async function commitChanges(
  git: Git,
  plan: KeepPlan,
  { tree, parent, message }: { tree: string; parent: string; message: string },
): Promise<{ commit: string | null; files: string[] }> {
  const entries = await listChangedEntries(git, parent, tree);
  const files = entries.map(({ path }) => decodePath(path));
  if (files.length === 0) return { commit: null, files };
  const tip = await replayCommits(git, plan, parent, entries);
  const isComplete = tip !== parent && (await listChangedEntries(git, tip, tree)).length === 0;
  return { commit: isComplete ? tip : await commitAsUser(git, tree, [tip], message), files };
}
