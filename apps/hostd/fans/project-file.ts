import { isUtf8 } from 'node:buffer';
import { existsSync } from 'node:fs';
import { mkdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { computeDigest } from '#protocol/digest';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { MAX_CONFIG_BYTES } from '#protocol/limits';
import type { Emitted } from '#protocol/methods';
import { innerPathSchema, type Project, type TaskFanOptions } from '#protocol/methods/fans';
import { textSchema } from '#protocol/methods/fields';
import type { FleetPaths } from '#protocol/paths';
import type { Hook } from '#worktree/hooks';
import { listIgnoredPaths } from '#worktree/ignored';
import { readCommittedFile, type GitStore } from '#worktree/repository';
import { runSerialized } from '#protocol/keyed-mutex';
import { parseTable } from '../settings/parse-settings.ts';
import { writeAtomically } from '../storage/stored-file.ts';

export const PROJECT_FILE = '.fleet.toml';
const MAX_SHOWN_LINES = 20;
const MAX_SHOWN_CHARACTERS = 2000;

const commandSchema = z
  .string({ error: 'must be a shell command in quotes' })
  .trim()
  .min(1, 'must not be empty')
  .pipe(textSchema);
const createListSchema = (entry: z.ZodType<string>, example: string): z.ZodType<string[]> =>
  z.array(entry, { error: `must be a list of strings, such as ${example}` }).default([]);
const stringSchema = z.string({ error: 'must be a string' });

const projectSchema = z.strictObject({
  setup: commandSchema.optional(),
  check: commandSchema.optional(),
  copy: createListSchema(
    stringSchema.transform((path) => path.replace(/^\.\/|\/$/g, '')).pipe(innerPathSchema),
    '[".env"]',
  ),
  copy_to: createListSchema(stringSchema, '["build"]'),
});

export function parseProject(source: Buffer, file: string): Project {
  if (!isUtf8(source)) throw new FleetError('config', `${file} is not UTF-8`, 'Save it as UTF-8.');
  return parseTable(new TextDecoder().decode(source), file, projectSchema, () => Object.keys(projectSchema.shape));
}

/** Returns undefined if `commit` has no `.fleet.toml`. */
export async function readProject(store: GitStore, commit: string, env: Environment): Promise<Project | undefined> {
  const source = await readCommittedFile(store, { commit, path: PROJECT_FILE, maxBytes: MAX_CONFIG_BYTES, env });
  return source && parseProject(source, join(store.root, PROJECT_FILE));
}

/** Reads the checkout's `.fleet.toml`, committed or not. Returns undefined unless it was written after `time`. */
export async function readProjectWrittenAfter(root: string, time: number): Promise<Project | undefined> {
  const path = join(root, PROJECT_FILE);
  const stats = await stat(path).catch(() => undefined);
  if (!stats?.isFile() || stats.ctimeMs < time) return undefined;
  if (stats.size > MAX_CONFIG_BYTES)
    throw new FleetError('config', `${path} is larger than ${MAX_CONFIG_BYTES} bytes`, 'Shorten it.');
  return parseProject(await readFile(path), path);
}

export function requireCheckForRetries({ check, retries }: TaskFanOptions, project: Project | undefined): void {
  if (retries === undefined || (check ?? project?.check) !== undefined) return;
  throw new FleetError('usage', '--retries needs a check', `Add --check CMD, or set check in ${PROJECT_FILE}.`);
}

/** Expands the `copy` patterns in the checkout. Omits paths inside a directory that also matches. */
export async function findPathsToCopy(
  root: string,
  project: Project | undefined,
  env: Environment,
): Promise<{ copy: string[]; notes: string[] }> {
  if (!project) {
    const isIgnored = existsSync(join(root, PROJECT_FILE));
    return { copy: [], notes: isIgnored ? [`${PROJECT_FILE} is not used: the base does not have it`] : [] };
  }
  const found = await Promise.all(project.copy.map((pattern) => listIgnoredPaths(root, pattern, env)));
  const paths = new Set(found.flat());
  const isCovered = (path: string): boolean =>
    path.split('/').some((_, depth, parts) => paths.has(parts.slice(0, depth).join('/')));
  const unmatched = project.copy.filter((_, index) => found[index]?.length === 0);
  return {
    copy: [...paths].filter((path) => !isCovered(path)),
    notes: unmatched.map((pattern) => `${PROJECT_FILE}: there is no ignored file ${pattern} to copy`),
  };
}

interface ConsentOptions {
  confirmed: string | true | undefined;
  /** Shows the user the settings and hooks that need confirmation. */
  onUnconfirmed: (prompt: Omit<Extract<Emitted<'fan'>, { type: 'unconfirmed' }>, 'type'>) => Promise<void>;
}

/** Truncates a hook's script to fit on a screen. */
function abbreviateScript(script: string): string {
  const start = script.trimEnd().slice(0, MAX_SHOWN_CHARACTERS).split('\n', MAX_SHOWN_LINES).join('\n');
  return start === script.trimEnd() ? start : `${start}\n(the rest is not shown)`;
}

/** Throws unless the user has confirmed, now or earlier, these settings and post-checkout hooks for this repository. */
export async function requireConsent(
  paths: FleetPaths,
  store: GitStore,
  { project = { copy: [], copy_to: [] }, hooks }: { project: Project | undefined; hooks: Hook[] },
  consent: ConsentOptions,
): Promise<void> {
  const { setup, check, copy, copy_to } = project;
  const hasSettings = setup !== undefined || check !== undefined || copy.length > 0;
  const sources = [...(hasSettings ? [join(store.root, PROJECT_FILE)] : []), ...hooks.map(({ source }) => source)];
  if (sources.length === 0) return;
  const path = sources.join(' or ');
  const digest = computeDigest(
    JSON.stringify([store.gitDir, setup, check, copy, copy_to, ...hooks.map((hook) => hook.text)]),
  );
  const directory = join(paths.state, 'confirmed');
  const markerPath = join(directory, digest);
  if (existsSync(markerPath)) return;
  if (consent.confirmed === true || consent.confirmed === digest) {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    return runSerialized(markerPath, () => writeAtomically(markerPath, ''));
  }
  const shown = hooks.map((hook) => ({ source: hook.source, text: abbreviateScript(hook.text) }));
  await consent.onUnconfirmed({ path, digest, project, hooks: shown });
  const hint = 'Read it, then run `fleet fan` at a terminal, or add --yes. You are asked again only when it changes.';
  const message = `${path} runs commands or copies files, and is not confirmed`;
  throw new FleetError('needs_confirmation', message, hint);
}
