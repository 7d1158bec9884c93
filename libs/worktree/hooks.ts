import { constants } from 'node:fs';
import { access, readdir, readFile, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, normalize } from 'node:path';
import type { Environment } from '#protocol/environment';
import { shellQuote } from '#protocol/text';
import { listSettings, type GitSetting, decodeLatin1 } from './config-snapshot.ts';
import { Git, type GitLocation } from './git.ts';

export interface Hook {
  event: string;
  /** The path of its file, or its key in git's config. */
  source: string;
  /** The content of the script. For a husky stub, the content of the script that it runs. */
  text: string;
  /** For `sh -c`, before the arguments. Undefined if git would skip it because it is not executable. */
  command: string | undefined;
}

export interface RepositoryHooks {
  hooks: Hook[];
  /** `core.hooksPath`, if it is relative to the root of each worktree. */
  relativeDirectory: string | undefined;
}

/** The events of githooks(5) that commands in a worktree trigger. */
const CLIENT_EVENT =
  /^((pre|post)-(applypatch|commit)|pre-(merge-commit|push|rebase)|post-(checkout|merge|rewrite)|(applypatch|commit|prepare-commit)-msg)$/;
/** The hooks that `git lfs install` writes. They are not needed, because the LFS filter writes a worktree's files. */
const LFS_HOOK = /^#!\/bin\/sh\ncommand -v git-lfs .*\ngit lfs [\w-]+ "\$@"\n?$/;
/** husky writes such a stub for every event. It runs the script of the same name one directory up, if there is one. */
const HUSKY_STUB = /^#!.*\n\. "(\$\{0%\/\*\}|\$\(dirname (-- )?"\$0"\))\/h"\n?$/;
/** The hooks directory of an attempt, from whose worktree a fan may start. It only forwards to the real one. */
const GUARD_HOOKS = /\/fleet-guard\/[^/]+\/hooks$/;

async function readScript(path: string): Promise<string | undefined> {
  const stats = await stat(path).catch(() => undefined);
  return stats?.isFile() ? readFile(path, 'utf8').catch(() => undefined) : undefined;
}

async function readHookFile(path: string): Promise<Hook[]> {
  const event = basename(path);
  const script = await readScript(path);
  const source = script !== undefined && HUSKY_STUB.test(script) ? join(dirname(path), '..', event) : path;
  const text = source === path ? script : await readScript(source);
  if (text === undefined || LFS_HOOK.test(text)) return [];
  const isExecutable = await access(path, constants.X_OK).then(
    () => true,
    () => false,
  );
  return [{ event, source, text, command: isExecutable ? shellQuote(path) : undefined }];
}

/** `hook.NAME.command`, `.event` and `.enabled`, which git has had since 2.54. An empty event clears the earlier ones. */
function readConfiguredHooks(settings: GitSetting[]): Hook[] {
  const listValues = (key: string): string[] =>
    settings.flatMap((each) => (each.key === key ? (each.value ?? 'true') : []));
  const names = new Set(settings.flatMap(({ key }) => /^(hook\..+)\.command$/.exec(key)?.[1] ?? []));
  const isEnabled = (name: string): boolean =>
    !/^(false|no|off|0|)$/i.test(listValues(`${name}.enabled`).at(-1) ?? 'true');
  return [...names].filter(isEnabled).flatMap((name) => {
    const text = listValues(`${name}.command`).at(-1) ?? '';
    const events = listValues(`${name}.event`);
    const command = `sh -c ${shellQuote(`${text} "$@"`)} sh`;
    return events
      .slice(events.lastIndexOf('') + 1)
      .filter((event) => isEnabled(`hook.${event}`))
      .map((event) => ({ event, source: `${name}.command`, text, command }));
  });
}

/** Returns the hooks that git would run in the user's checkout, in execution order. */
export async function readHooks(repo: GitLocation, env: Environment): Promise<RepositoryHooks> {
  const git = Git.withLiveConfig(repo, env);
  const settings = (await listSettings(git)).flatMap(({ scope, key, value }) =>
    scope === 'command' ? [] : { scope, key, value: value && decodeLatin1(value) },
  );
  const configured = settings.findLast(
    ({ key, value }) => key === 'core.hookspath' && !GUARD_HOOKS.test(value ?? ''),
  )?.value;
  const directory = configured
    ? await git
        .withConfig({ 'core.hooksPath': configured })
        .readShortText(['rev-parse', '--path-format=absolute', '--git-path', 'hooks'])
    : join(repo.gitDir, 'hooks');
  const events = (await readdir(directory).catch(() => [])).filter((name) => CLIENT_EVENT.test(name));
  const files = await Promise.all(events.map((event) => readHookFile(join(directory, event))));
  const isRelative = configured && !isAbsolute(configured) && !/^(~|%\(prefix\))/.test(configured);
  return {
    hooks: [...readConfiguredHooks(settings), ...files.flat()],
    relativeDirectory: isRelative ? normalize(configured).replace(/\/$/, '') : undefined,
  };
}
