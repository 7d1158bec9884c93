// Restates the sandbox that the user selected for Codex as a permission profile, which can also deny access to paths.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { parse as parseToml } from 'smol-toml';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { tryCall } from '../system/try-call.ts';
import { getCodexHome } from './codex-rollouts.ts';

export const PROFILE_NAME = 'fleet';
export const PROFILE_OVERRIDE = `default_permissions="${PROFILE_NAME}"`;
const FULL_ACCESS = ':danger-full-access';
const READ_ONLY = ':read-only';
const WORKSPACE = ':workspace';

const OPTIONS = {
  config: { type: 'string', short: 'c' },
  profile: { type: 'string', short: 'p' },
  sandbox: { type: 'string', short: 's' },
} as const;
const FULL_ACCESS_FLAGS = ['yolo', 'dangerously-bypass-approvals-and-sandbox'];
const AUTO_REVIEW_FLAGS = ['approve-for-me', 'not-so-yolo'];

const layerSchema = z.object({
  sandbox_mode: z.string().optional(),
  default_permissions: z.string().optional(),
  sandbox_workspace_write: z
    .object({
      writable_roots: z.array(z.string()),
      network_access: z.boolean(),
      exclude_tmpdir_env_var: z.boolean(),
      exclude_slash_tmp: z.boolean(),
    })
    .partial()
    .optional(),
});
type ConfigLayer = z.infer<typeof layerSchema>;

export interface CodexSandbox {
  /** The arguments, without the flags that would override a permission profile. */
  args: string[];
  /** The permission profile that is equivalent to the selected sandbox, together with `workspace`. */
  parentProfile: string;
  workspace: NonNullable<ConfigLayer['sandbox_workspace_write']>;
}

const parseLayer = (text: string): ConfigLayer | undefined => tryCall(() => layerSchema.parse(parseToml(text)));

const readLayer = async (path: string): Promise<ConfigLayer> =>
  parseLayer((await readFile(path, 'utf8').catch(() => '')).replace(/^\uFEFF/, '')) ?? {};

/** Codex reads a value of `--config` that is not valid TOML as a string. */
const parseOverride = (text: string): ConfigLayer =>
  parseLayer(text) ??
  parseLayer(text.replace(/=(.*)/s, (_, value: string) => `=${JSON.stringify(value.trim())}`)) ??
  {};

const getSelectedProfile = ({ default_permissions: profile, sandbox_mode: mode }: ConfigLayer): string | undefined =>
  profile ?? (mode === 'workspace-write' ? WORKSPACE : mode && `:${mode}`);

/** Returns undefined if Codex runs without a sandbox. */
export async function readCodexSandbox(
  args: string[],
  env: Environment,
  projectDirectory: string,
): Promise<CodexSandbox | undefined> {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const options = tokens.filter((token) => token.kind === 'option');
  const selectOptions = (...names: string[]): typeof options => options.filter(({ name }) => names.includes(name));
  const listValues = (name: string): string[] => selectOptions(name).flatMap(({ value }) => value ?? []);
  const isAutoReviewed = selectOptions(...AUTO_REVIEW_FLAGS).length > 0;
  const userFiles = ['config.toml', ...listValues('profile').map((name) => `${name}.config.toml`)];
  const paths = ['/etc/codex/config.toml', ...userFiles.map((name) => join(getCodexHome(env), name))];
  const project = await readLayer(join(projectDirectory, '.codex/config.toml'));
  // In ascending order of precedence. A project, which the user may not trust, can only restrict the sandbox.
  const layers: ConfigLayer[] = [
    ...(await Promise.all(paths.map(readLayer))),
    getSelectedProfile(project) === READ_ONLY ? { sandbox_mode: 'read-only' } : {},
    ...listValues('config').map(parseOverride),
    ...[...listValues('sandbox'), ...(isAutoReviewed ? ['workspace-write'] : [])].map((mode) => ({
      sandbox_mode: mode,
    })),
  ];
  const selection = layers.findLast(getSelectedProfile) ?? {};
  const parentProfile = getSelectedProfile(selection) ?? WORKSPACE;
  if (parentProfile === FULL_ACCESS || selectOptions(...FULL_ACCESS_FLAGS).length > 0) return undefined;

  const removedIndexes = selectOptions('sandbox', ...AUTO_REVIEW_FLAGS).flatMap(({ index, inlineValue }) =>
    inlineValue === false ? [index, index + 1] : [index],
  );
  const reviewFlags = ['-c', 'approval_policy="on-request"', '-c', 'approvals_reviewer="auto_review"'];
  const remainingArgs = args.filter((_, index) => !removedIndexes.includes(index));
  const usesWorkspaceTable = parentProfile === WORKSPACE && selection.default_permissions === undefined;
  return {
    args: appendFlags(remainingArgs, isAutoReviewed ? reviewFlags : []),
    parentProfile,
    workspace: usesWorkspaceTable ? Object.assign({}, ...layers.map((layer) => layer.sandbox_workspace_write)) : {},
  };
}

function appendFlags(args: string[], flags: string[]): string[] {
  return args.toSpliced(args.includes('--') ? args.indexOf('--') : args.length, 0, ...flags);
}

const formatTable = (entries: (readonly [string, string | boolean])[]): string =>
  `{${[...new Map(entries)].map((entry) => entry.map((part) => JSON.stringify(part)).join('=')).join(',')}}`;

/** Returns the arguments with which `sandbox` cannot access the `denied` paths. */
export function buildRestrictedArgs({ args, parentProfile, workspace }: CodexSandbox, denied: string[]): string[] {
  const readOnlyRoots = [workspace.exclude_tmpdir_env_var && ':tmpdir', workspace.exclude_slash_tmp && ':slash_tmp'];
  const access = [
    ...readOnlyRoots.flatMap((root) => (root ? [[root, 'read'] as const] : [])),
    ...denied.map((path) => [path, 'deny'] as const),
  ];
  const profile = [
    `extends=${JSON.stringify(parentProfile)}`,
    `filesystem=${formatTable(access)}`,
    `workspace_roots=${formatTable((workspace.writable_roots ?? []).map((path) => [path, true]))}`,
    ...(workspace.network_access ? ['network={enabled=true}'] : []),
  ];
  const overrides = [
    `permissions.${PROFILE_NAME}={${profile.join(',')}}`,
    PROFILE_OVERRIDE,
    // With denied paths, an approved command stays in the sandbox. This tool lets the model ask for network access.
    ...(denied.length > 0 ? ['features.request_permissions_tool=true', 'suppress_unstable_features_warning=true'] : []),
  ];
  return appendFlags(
    args,
    overrides.flatMap((override) => ['-c', override]),
  );
}
