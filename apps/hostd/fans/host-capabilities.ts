import { availableParallelism } from 'node:os';
import { occupiesSlot } from '#arbiter/placement';
import type { CheckedParams, Origin, Result } from '#protocol/methods';
import { readCacheContents } from '#worktree/cache';
import { findLaunchError } from '../agents/launch.ts';
import { findProgram } from '../system/find-program.ts';
import type { Dependencies } from './dependencies.ts';
import { getCacheDirectory } from './paths.ts';

export type HostCapabilities = Result<'fan.offer'>;

export type CapabilityDependencies = Dependencies<'paths' | 'settings' | 'fans' | 'registry'>;

/** Reports this host's capacity, agents and cached commits for a new fan. Has no side effects. */
export async function getHostCapabilities(
  { paths, settings, fans, registry }: CapabilityDependencies,
  { agents, stem, caches, headless }: CheckedParams<'fan.offer'>,
  origin: Origin,
): Promise<HostCapabilities> {
  const { max_agents: limit, agents: configured } = settings.read();
  const views = registry.local.listPanes();
  const occupyingPanes = views.filter(
    (view) => occupiesSlot(view) || (view.alive && view.agent && view.prelude === 'waiting'),
  );
  const names = [...views, ...fans.all()].map(({ name }) => name);
  return {
    capacity: { places: limit ?? availableParallelism(), taken: occupyingPanes.length, queues: limit !== undefined },
    agents: agents.map((agent) => ({
      refusal: findLaunchError(agent, settings, origin, headless)?.toBody(),
      isBuiltIn: configured[agent]?.command === undefined,
    })),
    holdings: await Promise.all(caches.map((key) => readCacheContents(getCacheDirectory(paths, key), origin.env))),
    namesInUse: names.filter((name) => name.startsWith(stem) && !name.includes('/')),
    hasLfs: findProgram('git-lfs', origin.cwd, origin.env.PATH) !== undefined,
    worktreesFolder: paths.worktrees,
    acceptsDirectory: true,
  };
}
