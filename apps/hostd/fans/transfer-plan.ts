import PQueue from 'p-queue';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { formatTruncatedList } from '#protocol/text';
import type { BaseCommits } from '#worktree/base';
import type { CacheContents } from '#worktree/cache';
import { type LfsFile, listLfsFiles } from '#worktree/lfs';
import { isPartialClone, listShallowCommits, type PackRequest, selectKnownCommits } from '#worktree/packs';
import { type GitStore, toBareStore } from '#worktree/repository';
import { type Fan, getStartCommits } from './fan-store.ts';
import type { HostCapabilities } from './host-capabilities.ts';
import { computeRepositoryKey } from './paths.ts';

/** Overlaps the round trips of many submodules, and limits the number of git processes. */
export const TRANSFER_CONCURRENCY = 8;

/** The repository of a fan, or one of its submodules. */
interface SourceRepository extends BaseCommits {
  store: GitStore;
  /** Its path in the top-level repository with a trailing slash, or ''. */
  pathPrefix: string;
  /** The name of its cache on other hosts. */
  cache: string;
}

/** The objects of one source repository that one host lacks. */
export interface TransferPlan extends PackRequest {
  source: SourceRepository;
  lfs: LfsFile[];
}

/** The top-level repository is first, followed by its submodules. */
export function listSourceRepositories(
  hostId: string,
  { repository, base, submodules, inherited }: Pick<Fan, 'repository' | 'base' | 'submodules' | 'inherited'>,
): [SourceRepository, ...SourceRepository[]] {
  const createSource = (store: GitStore, pathPrefix: string, { head, commit }: BaseCommits): SourceRepository => {
    return { store, pathPrefix, head, commit, cache: computeRepositoryKey(store.gitDir, hostId) };
  };
  return [
    createSource(repository, '', getStartCommits({ base, inherited })),
    ...submodules.map((each) => createSource(toBareStore(each.gitDir), `${each.path}/`, each)),
  ];
}

async function planTransfer(
  source: SourceRepository,
  cacheContents: CacheContents | undefined,
  env: Environment,
): Promise<TransferPlan> {
  const { store, head, commit } = source;
  const [haves, ownShallow, isPartial] = await Promise.all([
    selectKnownCommits(store, cacheContents?.commits ?? [], env),
    listShallowCommits(store),
    isPartialClone(store, env),
  ]);
  // The cache's shallow boundary applies too, because this clone may have been deepened since the last transfer.
  const shallow = [...new Set([...(cacheContents?.shallow ?? []), ...ownShallow, ...(isPartial ? [head] : [])])];
  const since = haves.includes(commit) ? commit : haves[0];
  const [needed, replaced] = await Promise.all([
    listLfsFiles(store, { commit, since, env }),
    listLfsFiles(store, { commit: head, since: commit, env }),
  ]);
  // Includes the LFS objects that the user's uncommitted changes replace, so that an agent can check out HEAD.
  return { source, commit, haves, shallow, lfs: [...needed, ...replaced.filter(({ file }) => file)] };
}

/** Throws an error that names the LFS files that cannot be sent to that host. */
export async function planTransfers(
  { name, capabilities }: { name: string; capabilities: HostCapabilities },
  sources: SourceRepository[],
  env: Environment,
): Promise<TransferPlan[]> {
  const transferPlans = await new PQueue({ concurrency: TRANSFER_CONCURRENCY }).addAll(
    sources.map((source, index) => () => planTransfer(source, capabilities.holdings[index], env)),
  );
  const lfs = transferPlans.flatMap(({ source, lfs: files }) =>
    files.map((each) => ({ ...each, path: source.pathPrefix + each.path })),
  );
  const formatPaths = (files: LfsFile[]): string => formatTruncatedList([...new Set(files.map(({ path }) => path))]);
  if (lfs.length > 0 && !capabilities.hasLfs) {
    const message = `${name} has no git-lfs, which these files need: ${formatPaths(lfs)}`;
    throw new FleetError('unsupported', message, `Install git-lfs on ${name}, or do not use that host.`);
  }
  const absent = lfs.filter(({ file }) => file === undefined);
  if (absent.length > 0) {
    const message = `these LFS files were never downloaded here, so they cannot reach ${name}: ${formatPaths(absent)}`;
    throw new FleetError('not_found', message, 'Run `git lfs fetch`, then run the command again.');
  }
  return transferPlans;
}
