import { dirname, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import type { FleetPaths } from '#protocol/paths';
import { isSearchedForGit } from '#worktree/environment';
import { getNodeProgram } from '../system/node-program.ts';
import { isReplaceable, isWritable, tracePath, isWithin } from '../system/path-trace.ts';
import { programPolicy } from '../system/program-policy.ts';
import { choosePrograms, TrustedPrograms } from '../system/trusted-programs.ts';
import type { FleetFiles } from './fleet-files.ts';
import { selectOutermost, findRealPaths } from './paths.ts';

const removeWrapperDirectory = (searchPath: string): string => searchPath.split(':').filter(isSearchedForGit).join(':');

/** The real paths of the daemon's programs that lie where a pane could overwrite them. */
export function listOwnPrograms(fleetPaths: FleetPaths, env: Environment): string[] {
  const { trustedAt } = new TrustedPrograms(fleetPaths.state);
  const searchPaths = new Set([env.PATH, process.env.PATH].map((path) => programPolicy.getUserPath(path ?? '')));
  const programs = [...searchPaths].flatMap((path) => choosePrograms(removeWrapperDirectory(path), trustedAt));
  const gitPrefixes = programs.flatMap(({ name, trusted }) =>
    name === 'git' && trusted ? dirname(dirname(trusted)) : [],
  );
  const gitHelpers = gitPrefixes.flatMap((prefix) => [join(prefix, 'libexec/git-core'), join(prefix, 'lib/git-core')]);
  const paths = [getNodeProgram(), ...programs.map(({ trusted }) => trusted), ...gitHelpers];
  return findRealPaths(paths).filter(isReplaceable);
}

/** The symbolic links on the way to `paths` that a pane could replace, given the real paths that are `readOnly` in it. */
export function listReplaceableLinks(paths: string[], readOnly: string[], { hidden }: FleetFiles): string[] {
  const covered = selectOutermost([hidden, ...readOnly]);
  const links = new Set(paths.flatMap((path) => tracePath(path).links));
  return [...links].filter(
    (link) =>
      isReplaceable(dirname(link)) && isWritable(dirname(link)) && !covered.some((path) => isWithin(path, link)),
  );
}
