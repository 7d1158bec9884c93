import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { shellQuote } from '#protocol/text';
import { getHomeDirectory } from '../system/environment.ts';
import { readJson } from '../system/small-file.ts';
import type { Launch, LaunchContext, LaunchRequest } from './agent.ts';
import { getClaudeHome } from './claude-transcript.ts';
import { resolveRealPath } from './session-files.ts';

const ASYNC_HOOK_EVENTS = ['SessionStart', 'PreToolUse', 'PostToolUse', 'PostToolUseFailure'];
/** A dialog has no timeout, so its hook gets the longest one that fits in a timer of 2^31 ms. */
const PERMISSION_HOOK_TIMEOUT_SECONDS = 24 * 24 * 60 * 60;
/** Holds the user's status line command, which may contain a secret and so must not be in argv. */
const STATUS_LINE_VARIABLE = 'FLEET_CLAUDE_STATUS_LINE';

const StatusLineSettings = z.object({ statusLine: z.looseObject({ command: z.string() }) });
const ProjectTrust = z.object({
  projects: z.record(z.string(), z.object({ hasTrustDialogAccepted: z.boolean().optional() })),
});

/** Returns `directory` and its ancestors, up to the root of its repository if it is in one. */
function listProjectDirectories(directory: string): string[] {
  const isRoot = dirname(directory) === directory || existsSync(join(directory, '.git'));
  return isRoot ? [directory] : [directory, ...listProjectDirectories(dirname(directory))];
}

/** Whether the user has accepted Claude Code's trust dialog for the directory, or for the checkout of its worktree. */
export async function isClaudeProjectTrusted({ cwd, env, worktree }: LaunchContext): Promise<boolean> {
  const config = await readJson(join(env.CLAUDE_CONFIG_DIR || getHomeDirectory(env), '.claude.json'), ProjectTrust);
  const directories = listProjectDirectories(await resolveRealPath(worktree?.origin ?? cwd));
  return directories.some((directory) => config?.projects[directory]?.hasTrustDialogAccepted);
}

/** Whether settings other than the user's file may select the status line. */
async function hasProjectStatusLine({ args, cwd, env, worktree }: LaunchRequest): Promise<boolean> {
  if (args.some((arg) => /^--setting-sources(=|$)/.test(arg))) return true;
  const paths = [cwd, worktree?.origin ?? cwd]
    .flatMap(listProjectDirectories)
    .flatMap((directory) => ['settings.json', 'settings.local.json'].map((name) => join(directory, '.claude', name)))
    .filter((path) => path !== join(getClaudeHome(env), 'settings.json'));
  return (await Promise.all(paths.map((path) => readJson(path, StatusLineSettings)))).some(Boolean);
}

/** Only a status line command gets the cost while Claude Code runs. The user's own command gets the same input. */
async function buildStatusLine(
  request: LaunchRequest,
  hook: string,
): Promise<{ statusLine?: object } & Pick<Launch, 'env'>> {
  if (await hasProjectStatusLine(request)) return {};
  const own = (await readJson(join(getClaudeHome(request.env), 'settings.json'), StatusLineSettings))?.statusLine;
  if (!own) return { statusLine: { type: 'command', command: hook } };
  const printInput = `printf '%s\\n' "$fleet_input"`;
  const command = `fleet_input=$(cat); (${printInput} | ${hook}) >/dev/null 2>&1 & ${printInput} | eval "$${STATUS_LINE_VARIABLE}"`;
  return { statusLine: { ...own, command }, env: { [STATUS_LINE_VARIABLE]: own.command } };
}

/**
 * Returns the flag and the variables that install fleet's hooks. Claude Code accepts only one `--settings`. The user's
 * own may contain secrets, which must not be copied into argv, so it is kept and events come from the transcript only.
 */
export async function buildHookSettings(request: LaunchRequest): Promise<Launch> {
  if (request.args.some((arg) => /^--settings(=|$)/.test(arg))) return { args: [] };
  const command = `${shellQuote(request.fleetCommand)} hook`;
  const asyncHooks = [{ hooks: [{ type: 'command', command, async: true }] }];
  const blockingHook = { type: 'command', command: `${command} --wait`, timeout: PERMISSION_HOOK_TIMEOUT_SECONDS };
  const hooks = {
    ...Object.fromEntries(ASYNC_HOOK_EVENTS.map((event) => [event, asyncHooks])),
    PermissionRequest: [{ hooks: [blockingHook] }],
  };
  const { statusLine, env } = await buildStatusLine(request, command);
  // fleet continues after a usage limit. Claude Code's own timer would ignore `interrupt`, `keep` and `clean`.
  return { args: ['--settings', JSON.stringify({ hooks, statusLine, autoContinueAtUsageLimit: false })], env };
}
