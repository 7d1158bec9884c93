import { join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { readCheckout } from './checkout.ts';
import { Git } from './git.ts';
import { type BranchTarget, prepareBranch } from './keep-branch.ts';
import { formatFileList, prepareCommit, type PreparedCommit } from './keep-commit.ts';
import type { KeepPlan } from './keep-plan.ts';
import { resolveGitDir, selectBelow } from './nested.ts';
import { type RawPath, type TreeEntry, toRawPath } from './parse-output.ts';
import type { Repository } from './repository.ts';
import { TemporaryIndex } from './temporary-index.ts';
import { copyBlobs, createGitlink, listEntries, openSubmodule, selectOutermost } from './submodule-changes.ts';
import { applyEntries, toRemoval } from './tree-edits.ts';

export type CommitTarget = { as: 'commit'; message: string } | BranchTarget;

interface CommitContext {
  repo: Repository;
  env: Environment;
  /** Must exist until the commits are published. */
  tempDirectory: string;
}

function createMissingSubmoduleError(name: string, paths: string[]): FleetError {
  const message = `${name} edited files in ${formatFileList(paths)}, which is not checked out in your checkout`;
  return new FleetError('conflict', message, 'Nothing was changed. Run `git submodule update --init --recursive`.');
}

export function requireSubmodules({ root }: Repository, { name, submodules }: KeepPlan): void {
  const missing = submodules.map(({ path }) => path).filter((path) => resolveGitDir(join(root, path)) === undefined);
  if (missing.length > 0) throw createMissingSubmoduleError(name, missing);
}

/** Replaces each tree of `plan`. `side` says whether the tree is before or after the attempt's changes. */
async function mapTrees(
  plan: KeepPlan,
  replaceTree: (tree: string, side: 'before' | 'after') => Promise<string>,
): Promise<KeepPlan> {
  const { base, kept, snapshot } = plan;
  return {
    ...plan,
    base: { head: await replaceTree(base.head, 'before'), commit: await replaceTree(base.commit, 'before') },
    kept: kept && (await replaceTree(kept, 'before')),
    snapshot: await replaceTree(snapshot, 'after'),
  };
}

/** Returns the part of `plan` below the submodule `path`, as trees of `inner` that otherwise equal its HEAD. */
async function extractSubmodulePlan(outer: Git, inner: Git, plan: KeepPlan, path: string): Promise<KeepPlan> {
  const start = await inner.readShortText(['rev-parse', '--verify', 'HEAD']);
  const prefixLength = toRawPath(path).length + 1;
  const entriesByTree = new Map<string, TreeEntry[]>();
  for (const tree of new Set([plan.base.head, plan.base.commit, plan.kept ?? plan.snapshot, plan.snapshot])) {
    const entries = await listEntries(outer, tree, [path]);
    const relativeEntries = entries.map((entry) => ({ ...entry, path: entry.path.slice(prefixLength) as RawPath }));
    entriesByTree.set(tree, relativeEntries);
  }
  const all = [...entriesByTree.values()].flat();
  await copyBlobs(outer, inner, all);
  const submodules = selectBelow(path, plan.submodules);
  const removals = [...all, ...submodules.map((each) => createGitlink(each.path, each.base))].map(toRemoval);
  // The pathspecs and the agent's commits are those of the outer repository.
  const pathspecs = plan.pathspecs && [];
  return mapTrees({ ...plan, start, submodules, copy: [], pathspecs, history: undefined }, (tree) =>
    applyEntries(inner, start, [...removals, ...(entriesByTree.get(tree) ?? [])]),
  );
}

/** Prepares one commit in each submodule that `plan` edits, and one in the checkout that records their gitlinks. */
export async function prepareCommits(
  git: Git,
  context: CommitContext,
  plan: KeepPlan,
  target: CommitTarget,
): Promise<PreparedCommit> {
  const inner: (PreparedCommit & { path: string })[] = [];
  const gitlinks = { before: [] as TreeEntry[], after: [] as TreeEntry[] };
  for (const { path, base, commit } of selectOutermost(plan.submodules)) {
    const opened = await openSubmodule(context.repo, { ...context, root: git.cwd, path });
    if (!opened) throw createMissingSubmoduleError(plan.name, [path]);
    if (base !== commit) {
      const message = `${plan.name} both moved the submodule ${path} to ${commit.slice(0, 7)} and edited its files`;
      throw new FleetError('conflict', message, 'Nothing was changed. Keep it as edits, without --commit or --branch.');
    }
    const submodulePlan = await extractSubmodulePlan(git, opened.git, plan, path);
    const prepared = await prepareCommits(opened.git, context, submodulePlan, target).catch((cause: unknown) => {
      const { code, message, hint } = FleetError.from(cause);
      throw new FleetError(code, `in the submodule ${path}: ${message}`, hint);
    });
    inner.push({ ...prepared, path });
    // The new commit is on top of the submodule's HEAD, so it replaces the current gitlink in the user's HEAD.
    const recorded = (await git.resolveRef(`HEAD:${path}`)) ?? base;
    gitlinks.before.push(createGitlink(path, recorded));
    const isUnchanged = submodulePlan.snapshot === submodulePlan.base.commit;
    gitlinks.after.push(createGitlink(path, prepared.commit ?? (isUnchanged ? recorded : submodulePlan.start)));
  }

  const outer =
    inner.length === 0
      ? plan
      : await mapTrees({ ...plan, submodules: [] }, (tree, side) => applyEntries(git, tree, gitlinks[side]));
  const checkoutTree = outer.kept
    ? await TemporaryIndex.withCopy(git, (index) => readCheckout(index, [outer]))
    : outer.base.commit;
  const { commit, files, objects, publish } = await (target.as === 'branch'
    ? prepareBranch(git, outer, { ...target, checkoutTree })
    : prepareCommit(git, outer, { ...target, checkoutTree }));
  return {
    commit,
    objects,
    files: [...files, ...inner.flatMap(({ path, files: each }) => each.map((file) => `${path}/${file}`))],
    publish: async () => {
      for (const each of inner) await each.publish();
      await publish();
    },
  };
}
