// What `npm link` and `npm install -g DIRECTORY` write into a global prefix: a link in lib/node_modules, and links to
// its programs in bin.
import { readdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { z } from 'zod';
import { isWithin } from '../system/path-trace.ts';
import { readOrEmpty, tryCall } from '../system/try-call.ts';

/** `link` is absent for a regular install. `programs` has the target of each link in bin, by name. */
export const npmPackageSchema = z.object({ link: z.string().optional(), programs: z.record(z.string(), z.string()) });
export type NpmPackage = z.infer<typeof npmPackageSchema>;

export const getModulesDirectory = (prefix: string): string => join(prefix, 'lib/node_modules');
const listNames = (directory: string): string[] => readOrEmpty(() => readdirSync(directory));
const readLink = (path: string): string | undefined => tryCall(() => readlinkSync(path));

/** Returns the global packages of `prefix` by name. `source` is the directory that a linked one points to. */
export function listNpmPackages(prefix: string): Map<string, NpmPackage & { source?: string }> {
  const [modules, bin] = [getModulesDirectory(prefix), join(prefix, 'bin')];
  const names = listNames(modules).flatMap((name) =>
    name.startsWith('@') ? listNames(join(modules, name)).map((each) => `${name}/${each}`) : name,
  );
  const programs = listNames(bin).map((name) => [name, readLink(join(bin, name)) ?? ''] as const);
  return new Map(
    names.map((name) => {
      const path = join(modules, name);
      const link = readLink(path);
      const ownPrograms = programs.filter(([, target]) => isWithin(path, resolve(bin, target)));
      return [name, { link, source: link && resolve(dirname(path), link), programs: Object.fromEntries(ownPrograms) }];
    }),
  );
}

/** Removes the links of `current`, and creates those of `previous` if that was a linked package too. */
export function replaceNpmLink(prefix: string, name: string, current: NpmPackage, previous?: NpmPackage): void {
  const path = join(getModulesDirectory(prefix), name);
  for (const program of Object.keys(current.programs)) rmSync(join(prefix, 'bin', program));
  rmSync(path);
  if (previous?.link === undefined) return;
  symlinkSync(previous.link, path);
  for (const [program, target] of Object.entries(previous.programs)) symlinkSync(target, join(prefix, 'bin', program));
}
