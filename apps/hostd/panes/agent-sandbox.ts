// Handles agents whose own bubblewrap sandbox cannot start in confinement.
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import type { FleetPaths } from '#protocol/paths';
import { buildRestrictedArgs, type CodexSandbox, readCodexSandbox } from '../agents/codex-permissions.ts';
import type { Program } from '../storage/pane-spec.ts';
import type { Settings } from '../settings/schema.ts';
import { getHomeDirectory } from '../system/environment.ts';
import { isWithin } from '../system/path-trace.ts';
import { readJson } from '../system/small-file.ts';
import { readOrEmpty } from '../system/try-call.ts';
import { findBrowserProfiles } from '../confinement/browser-profiles.ts';
import { findNestingFailure, getConfinementSupport } from '../confinement/bubblewrap-probe.ts';
import { prepareFleetFiles } from '../confinement/fleet-files.ts';
import { findRealPaths, listHiddenPaths, selectOutermost } from '../confinement/paths.ts';
import { buildSocketMounts } from '../confinement/sockets.ts';
import type { SshProxyAccess } from '../confinement/ssh-access.ts';
import { createSshMounts } from '../confinement/ssh-mounts.ts';

const SYSTEM_SSH_INCLUDES = '/etc/ssh/ssh_config.d';
const claudeSettingsSchema = z.object({ sandbox: z.object({ enabled: z.boolean() }) });

interface AgentContext {
  program: Program;
  env: Environment;
  projectDirectory: string;
  settings: Settings;
  paths: FleetPaths;
  sshProxy: SshProxyAccess;
}

/** Claude Code's sandbox is off by default. The settings files are in its order of precedence. */
async function isClaudeSandboxEnabled(env: Environment, projectDirectory: string): Promise<boolean> {
  const userSettings = join(env.CLAUDE_CONFIG_DIR || join(getHomeDirectory(env), '.claude'), 'settings.json');
  const projectSettings = ['settings.local.json', 'settings.json'].map((name) =>
    join(projectDirectory, '.claude', name),
  );
  for (const path of ['/etc/claude-code/managed-settings.json', ...projectSettings, userSettings]) {
    const settings = await readJson(path, claudeSettingsSchema);
    if (settings) return settings.sandbox.enabled;
  }
  return false;
}

const getCommand = (program: Program): string[] =>
  program.type === 'command' ? program.command : [program.base, ...program.args];

async function findCodexSandbox({ program, env, projectDirectory }: AgentContext): Promise<CodexSandbox | undefined> {
  const [path = '', ...args] = getCommand(program);
  return basename(path) === 'codex' ? readCodexSandbox(args, env, projectDirectory) : undefined;
}

/**
 * Returns bubblewrap's error if confinement would break the sandbox of the agent. Codex has no other sandbox on Linux:
 * its Landlock mode no longer restricts the file system.
 */
export async function findSandboxConflict(context: AgentContext): Promise<string | undefined> {
  const { program, settings, env, projectDirectory } = context;
  const hasSandbox =
    basename(getCommand(program)[0] ?? '') === 'claude'
      ? await isClaudeSandboxEnabled(env, projectDirectory)
      : await findCodexSandbox(context);
  if (!hasSandbox) return undefined;
  const { tools } = await getConfinementSupport(settings);
  return tools && findNestingFailure(tools);
}

/** Returns the fewest paths that cover `path` without the `visible` paths in it. Symbolic links are left out. */
function subtractPaths(path: string, visible: string[]): string[] {
  if (visible.includes(path)) return [];
  if (!visible.some((each) => isWithin(path, each))) return [path];
  return readOrEmpty(() => readdirSync(path, { withFileTypes: true }))
    .filter((entry) => !entry.isSymbolicLink())
    .flatMap(({ name }) => subtractPaths(join(path, name), visible));
}

/** Returns the ssh keys, the sockets, the browser profiles and the state that confinement would hide. */
function listDeniedPaths({ settings, paths, sshProxy, env, projectDirectory: cwd }: AgentContext): string[] {
  const { ssh_keys: sshKeys } = settings.confinement;
  if (sshKeys === 'unrestricted') return [];
  const { hidden, shared } = prepareFleetFiles(paths);
  const sshFiles = sshProxy.findFiles();
  const ssh = createSshMounts(sshFiles, { hasProxy: false, copiesDirectory: hidden, hiddenDirectory: hidden, cwd });
  const mounts = [...ssh.mounts, ...buildSocketMounts(env, { hidesSshAgents: true })];
  const keyPaths = new Set(sshFiles.keys.map(({ path }) => path));
  const publicFiles = sshFiles.directories
    .flatMap(({ entries }) => entries)
    .flatMap(({ path, dirent }) => ((dirent.isFile() || dirent.isSymbolicLink()) && !keyPaths.has(path) ? path : []));
  const visible = [...shared, ...(sshKeys ? [...findRealPaths([sshProxy.socketDirectory]), ...publicFiles] : [])];
  // Codex cannot make a path readable inside a denied directory.
  const denied = [hidden, ...listHiddenPaths(mounts)].flatMap((path) => subtractPaths(path, visible));
  // In the sandbox root's files appear to belong to nobody, and ssh refuses to start if its config includes one.
  return selectOutermost([...denied, ...findBrowserProfiles(env), ...findRealPaths([SYSTEM_SSH_INCLUDES])]);
}

/** Returns the program with fleet's permission profile. Undefined unless it is Codex with a sandbox. */
export async function addCodexProfile(
  context: AgentContext,
  { deniesPaths }: { deniesPaths: boolean },
): Promise<Program | undefined> {
  const { program } = context;
  const sandbox = await findCodexSandbox(context);
  if (!sandbox) return undefined;
  const args = buildRestrictedArgs(sandbox, deniesPaths ? listDeniedPaths(context) : []);
  return program.type === 'command'
    ? { ...program, command: [...program.command.slice(0, 1), ...args] }
    : { ...program, args };
}

/** Applies `ssh_keys` to the ssh agent of a pane that keeps its own sandbox. */
export async function replaceSshAgent(
  settings: Settings,
  proxy: SshProxyAccess,
  env: Environment,
): Promise<Environment> {
  const { ssh_keys: sshKeys } = settings.confinement;
  if (sshKeys === 'unrestricted') return env;
  const { SSH_AUTH_SOCK: agentSocket, ...variables } = env;
  return sshKeys ? { ...variables, SSH_AUTH_SOCK: await proxy.openSocket(agentSocket) } : variables;
}
