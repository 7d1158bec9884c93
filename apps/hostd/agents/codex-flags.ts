import { readFile, stat } from 'node:fs/promises';
import { dirname, join, relative, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { parse as parseToml } from 'smol-toml';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { getNodeProgram } from '../system/node-program.ts';
import { isWithin } from '../system/path-trace.ts';
import { type Launch, type LaunchContext, type LaunchRequest, NO_MCP_VARIABLE } from './agent.ts';
import { PROFILE_NAME, PROFILE_OVERRIDE } from './codex-permissions.ts';
import { getCodexHome } from './codex-rollouts.ts';
import { resolveRealPath } from './session-files.ts';

const Settings = z.object({ projects: z.record(z.string(), z.object({ trust_level: z.string().optional() })) });
type Projects = z.infer<typeof Settings>['projects'];

/** The flags of the TUI that have an equivalent in the app server, which ignores most of them without an error. */
const SERVER_OPTIONS = {
  config: { type: 'string', short: 'c', multiple: true },
  enable: { type: 'string', multiple: true },
  disable: { type: 'string', multiple: true },
  model: { type: 'string', short: 'm' },
  sandbox: { type: 'string', short: 's' },
  'ask-for-approval': { type: 'string', short: 'a' },
  'approve-for-me': { type: 'boolean' },
  'dangerously-bypass-approvals-and-sandbox': { type: 'boolean' },
  yolo: { type: 'boolean' },
  search: { type: 'boolean' },
  'strict-config': { type: 'boolean' },
  'no-alt-screen': { type: 'boolean' },
} as const;

/** With one of these, Codex refuses `--remote`. */
const WORKLOAD_IDENTITY_VARIABLE = /^OPENAI_(FEDERATION_RULE_ID|IDENTITY_TOKEN_\w+)$/;
/** The settings that only the TUI reads. It would reject others, such as permissions for a resumed thread. */
const TUI_SETTING = /^(tui|features|notice|check_for_update_on_startup)\b/;
const PROXY = join(import.meta.dirname, 'codex-proxy.cjs');

export interface ProxyOptions {
  serverArgs: string[];
  threadParams: object;
}

/** Returns the flags of the TUI and, if an app server can take the user's flags, the proxy that runs both. */
export async function buildTuiLaunch(request: LaunchRequest): Promise<Launch> {
  const { args, cwd, worktree, env } = request;
  const isTrusted = worktree && (await findWorktreeTrust(request, await readProjects(env))) === 'trusted';
  const trustFlags = isTrusted ? buildTrustFlags([await resolveRealPath(worktree.path)]) : [];
  const ownFlags = [...trustFlags, ...buildMcpFlags(request)];
  // On a separate server, a conversation that the user opens with `/resume` would not get fleet's permission profile.
  const needsBuiltInServer =
    findUnsupportedFlag(args) !== undefined ||
    args.includes(PROFILE_OVERRIDE) ||
    Object.keys(env).some((name) => WORKLOAD_IDENTITY_VARIABLE.test(name));
  // Its shared server would run this pane's tools with the environment of the pane that started the server.
  if (needsBuiltInServer) return { args: ['--no-daemon', ...ownFlags, ...args.filter((arg) => arg !== '--no-daemon')] };

  const { args: serverFlags, tuiFlags, threadParams } = translateFlags(args);
  const { model, sandbox, approvalPolicy, approvalsReviewer } = threadParams;
  // The defaults of the conversations that `/new` starts.
  const settings = {
    model,
    sandbox_mode: sandbox,
    approval_policy: approvalPolicy,
    approvals_reviewer: approvalsReviewer,
  };
  const settingFlags = Object.entries(settings).flatMap(([key, value]) =>
    value === undefined ? [] : ['--config', `${key}=${JSON.stringify(value)}`],
  );
  const options: ProxyOptions = {
    serverArgs: ['app-server', ...ownFlags, ...serverFlags, ...settingFlags],
    threadParams,
  };
  // Without `--cd`, the TUI of a separate server does not ask for trust.
  return { wrapper: [getNodeProgram(), PROXY, JSON.stringify(options)], args: ['--cd', cwd, ...tuiFlags] };
}

/** Returns the arguments of a server that trusts the pane's directory, and whether the user has stored that trust. */
export async function buildAppServerFlags(
  request: LaunchRequest,
): Promise<{ args: string[]; threadParams: object; isTrusted: boolean }> {
  const { args, threadParams } = translateFlags(request.args);
  const [cwd, projects] = await Promise.all([resolveRealPath(request.cwd), readProjects(request.env)]);
  const roots = await findRepositoryRoots(cwd);
  const level = findTrustLevel(projects, [cwd, ...roots]) ?? (await findWorktreeTrust(request, projects));
  return {
    // Codex reads these flags at one level only, so all of them follow the subcommand.
    args: ['app-server', ...buildTrustFlags([cwd, ...roots.slice(0, 1)]), ...buildMcpFlags(request), ...args],
    threadParams,
    isTrusted: level === 'trusted',
  };
}

function findUnsupportedFlag(flags: string[]): string | undefined {
  const { tokens } = parseArgs({ args: flags, options: SERVER_OPTIONS, strict: false, tokens: true });
  const unsupported = tokens.find((token) => token.kind !== 'option' || !Object.hasOwn(SERVER_OPTIONS, token.name));
  return unsupported && flags[unsupported.index];
}

function translateFlags(flags: string[]): {
  args: string[];
  tuiFlags: string[];
  threadParams: Record<string, unknown>;
} {
  const unsupported = findUnsupportedFlag(flags);
  if (unsupported !== undefined) {
    const hint = 'Remove it from the `args` of the agent, or start the agent without --headless.';
    throw new FleetError('usage', `headless Codex does not support the argument ${unsupported}`, hint);
  }
  const { values } = parseArgs({ args: flags, options: SERVER_OPTIONS });
  const isUnrestricted = values.yolo || values['dangerously-bypass-approvals-and-sandbox'];
  const isReviewed = values['approve-for-me'];
  const sandbox = isUnrestricted ? 'danger-full-access' : isReviewed ? 'workspace-write' : values.sandbox;
  const repeatFlag = (name: string, list: string[] = []): string[] => list.flatMap((value) => [`--${name}`, value]);
  const featureFlags = [...repeatFlag('enable', values.enable), ...repeatFlag('disable', values.disable)];
  return {
    tuiFlags: [
      ...repeatFlag(
        'config',
        values.config?.filter((setting) => TUI_SETTING.test(setting)),
      ),
      ...featureFlags,
      ...(values.model ? ['--model', values.model] : []),
      ...(values['no-alt-screen'] ? ['--no-alt-screen'] : []),
    ],
    args: [
      ...repeatFlag('config', values.config),
      ...featureFlags,
      ...(values.search ? ['--config', 'web_search="live"'] : []),
      ...(values['strict-config'] ? ['--strict-config'] : []),
    ],
    // Unlike arguments, these also override the settings that a resumed thread has stored.
    threadParams: {
      model: values.model,
      sandbox,
      config: values.config?.includes(PROFILE_OVERRIDE) ? { default_permissions: PROFILE_NAME } : undefined,
      approvalPolicy: isUnrestricted ? 'never' : isReviewed ? 'on-request' : values['ask-for-approval'],
      approvalsReviewer: isReviewed ? 'auto_review' : undefined,
    },
  };
}

/** Codex passes only the variables in `env_vars` to an MCP server. */
function buildMcpFlags({ env, fleetCommand }: LaunchRequest): string[] {
  const server = `{command=${JSON.stringify(fleetCommand)},args=["mcp"],env_vars=["FLEET_SOCKET","FLEET_HOME"]}`;
  return env[NO_MCP_VARIABLE] ? [] : ['-c', `mcp_servers.fleet=${server}`];
}

/** Trusts `paths` for one run. */
function buildTrustFlags(paths: string[]): string[] {
  // A dotted key would be split at the dots in the path.
  const entries = [...new Set(paths)].map((path) => `${JSON.stringify(path)}={trust_level="trusted"}`);
  return ['-c', `projects={${entries.join(',')}}`];
}

function readProjects(env: Environment): Promise<Projects> {
  return readFile(join(getCodexHome(env), 'config.toml'), 'utf8')
    .then((text) => Settings.parse(parseToml(text)).projects)
    .catch(() => ({}));
}

const findTrustLevel = (projects: Projects, paths: string[]): string | undefined =>
  paths.map((path) => projects[path]?.trust_level).find(Boolean);

/** Returns the root of the working tree that contains `directory` and, for a linked one, that of the main one. */
async function findRepositoryRoots(directory: string): Promise<string[]> {
  const path = join(directory, '.git');
  const stats = await stat(path).catch(() => undefined);
  if (!stats) return dirname(directory) === directory ? [] : findRepositoryRoots(dirname(directory));
  const [, gitDirectory, mainRoot] =
    /^gitdir: ((.+)\/\.git\/worktrees\/[^/\n]+)$/m.exec(stats.isFile() ? await readFile(path, 'utf8') : '') ?? [];
  if (gitDirectory === undefined || mainRoot === undefined) return [directory];
  // Any directory can claim a trusted repository, so the repository has to point back at it.
  const backLink = await readFile(resolve(directory, gitDirectory, 'gitdir'), 'utf8').catch(() => '');
  const isLinked = (await resolveRealPath(resolve(directory, gitDirectory, backLink.trim()))) === path;
  return isLinked ? [directory, await resolveRealPath(resolve(directory, mainRoot))] : [directory];
}

/** Codex stores trust per repository, except for a bare one, where it would ask again in each worktree. */
async function findWorktreeTrust({ cwd, worktree }: LaunchContext, projects: Projects): Promise<string | undefined> {
  if (!worktree) return undefined;
  const [path, origin, siblings] = await Promise.all([
    resolveRealPath(worktree.path),
    resolveRealPath(worktree.origin),
    resolveRealPath(worktree.siblings),
  ]);
  const checkout = resolve(origin, relative(cwd, worktree.path));
  const earlier = Object.keys(projects).filter((project) => isWithin(siblings, project));
  return findTrustLevel(projects, [path, origin, checkout, ...earlier]);
}
