import { existsSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { join, relative } from 'node:path';
import type { Environment } from '#protocol/environment';
import type { CheckConfig } from '#protocol/methods/checks';
import { shellQuote } from '#protocol/text';
import { affectsCheck } from '#tamper-detection/check-changes';
import { findCheckDependencies } from '#tamper-detection/check-dependencies';
import { isTestPath } from '#tamper-detection/test-edits';
import { createChangeReader } from '#worktree/change-reader';
import { FALSE_EXIT, FATAL_EXIT, Git } from '#worktree/git';
import { selectIgnoredInCheckout } from '#worktree/standalone-checkout';
import type { Fan } from '../fans/fan-store.ts';
import { listTrees } from '../fans/tree-environment.ts';
import { isWithin } from '../system/path-trace.ts';

const MAX_SCRIPT_BYTES = 1024 * 1024;
const MAX_SEARCHED_FILES = 200;
const PATH_END = String.raw`\s'"\x60;:,&|<>()`;

interface PathReference {
  index: number;
  /** The text that names the root of a tree. */
  rootText: string;
  /** The rest of the path, relative to that root. */
  path: string;
}

const escapeRegExp = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/** Lists the ways in which a shell command can name the user's checkout and the worktrees. */
function listRootSpellings(fan: Fan, { HOME: home }: Environment): string[] {
  const roots = [...listTrees(fan), ...(fan.home?.checkout ? [fan.home.checkout] : [])];
  const fromHome = roots.filter((root) => home && root !== home && isWithin(home, root));
  const paths = [
    ...roots,
    ...fromHome.flatMap((root) => ['~', '$HOME', '${HOME}'].map((prefix) => `${prefix}/${relative(home ?? '', root)}`)),
  ];
  const escaped = paths.map((path) => path.replaceAll(' ', '\\ '));
  return [...new Set([...paths, ...escaped])].sort((a, b) => b.length - a.length);
}

function findReferences(text: string, spellings: string[]): PathReference[] {
  const roots = spellings.map(escapeRegExp).join('|');
  const pattern = new RegExp(`(?<![\\w.}~)-])(${roots})(?=["']?/([^${PATH_END}]*)|[${PATH_END}]|$)`, 'g');
  return Array.from(text.matchAll(pattern), ({ index, 1: rootText = '', 2: path = '' }) => ({ index, rootText, path }));
}

/**
 * Returns a function that points the paths into the checkout in `command` at `directory`. A path of an ignored file,
 * such as an installed tool, stays unless `directory` has that file too. Call it before anything runs in `directory`.
 */
export async function createCommandRewriter(
  command: string,
  { fan, env, directory }: { fan: Fan; env: Environment; directory: string },
): Promise<() => string> {
  const references = findReferences(command, listRootSpellings(fan, env));
  const paths = references.flatMap(({ path }) => (path && !path.split('/').includes('..') ? [path, `${path}/`] : []));
  const ignored = new Set(await selectIgnoredInCheckout(directory, paths, env));
  const isRewritten = ({ path }: PathReference): boolean =>
    !path.startsWith('..') && (existsSync(join(directory, path)) || !(ignored.has(path) || ignored.has(`${path}/`)));
  return () =>
    references.filter(isRewritten).reduceRight((text, { index, rootText }) => {
      const openQuote = /['"]/.exec(text.slice(0, index).replace(/\\.|'[^']*'|"(?:[^"\\]|\\.)*"/gs, ''))?.[0] ?? '';
      const quoted = shellQuote(directory);
      const replacement = quoted === directory ? directory : `${openQuote}${quoted}${openQuote}`;
      return text.slice(0, index) + replacement + text.slice(index + rootText.length);
    }, command);
}

async function readExternalScript(path: string): Promise<string> {
  const stats = await stat(path).catch(() => undefined);
  return stats?.isFile() && stats.size <= MAX_SCRIPT_BYTES ? readFile(path, 'utf8').catch(() => '') : '';
}

/**
 * Returns the file or variable through which `check` reaches tracked files of the checkout, so that every run would
 * test the same code. `createCommandRewriter` handles the command itself.
 */
export async function findCheckoutReference(
  { fan, check, env }: { fan: Fan; check: CheckConfig; env: Environment },
  commit: string,
): Promise<string | undefined> {
  const git = Git.inStore(fan.repository, env);
  const spellings = listRootSpellings(fan, env);
  const reachesCheckout = async (text: string): Promise<boolean> => {
    const code = text.replace(/^[ \t]*(?:#|\/\/).*/gm, '');
    // A root such as /app is also a common URL path.
    const references = findReferences(code, spellings).filter(
      ({ index, rootText, path }) =>
        path !== '' || !/^\/[^/]*$/.test(rootText) || /\bcd ["']?$/.test(code.slice(Math.max(0, index - 5), index)),
    );
    for (const path of new Set(references.slice(0, MAX_SEARCHED_FILES).map((reference) => reference.path))) {
      // An import may omit the extension.
      const variants = [path, `${path}.js`, `${path}.ts`];
      if (path === '' || (await git.queryText(['ls-tree', '--full-tree', commit, '--', ...variants], [FATAL_EXIT])))
        return true;
    }
    return false;
  };

  for (const [, name = ''] of check.command.matchAll(/\$\{?(\w+)/g)) {
    const isRedirected = /^(HOME|PWD|OLDPWD|\w*PATH|VIRTUAL_ENV)$/.test(name);
    if (!isRedirected && (await reachesCheckout(env[name] ?? ''))) return `the variable ${name}`;
  }
  const words = (check.command.match(/'[^']*'|"[^"]*"|(?:\\.|[^\s;&|'"])+/g) ?? []).map((word) =>
    word.replace(/['"\\]/g, '').replace(/^(?:~|\$HOME|\$\{HOME\})(?=\/)/, () => env.HOME ?? ''),
  );
  for (const path of words.filter((word) => word.startsWith('/') && findReferences(word, spellings).length === 0))
    if (await reachesCheckout(await readExternalScript(path))) return path;

  const patterns = spellings.flatMap((spelling) => ['-e', spelling]);
  const found = await git.queryText(['grep', '-lzIF', '--full-name', ...patterns, commit, '--', ':/'], [FALSE_EXIT]);
  const candidates = found?.split('\0').flatMap((entry) => entry.slice(commit.length + 1) || []) ?? [];
  const links = (await git.run(['ls-tree', '-rz', '--full-tree', commit]))
    .toString()
    .matchAll(/(?:^|\0)120000 [^\t]+\t([^\0]+)/g);
  const linkPaths = Array.from(links, ([, path = '']) => path);
  if (candidates.length + linkPaths.length === 0) return undefined;
  const tree = await createChangeReader(git, commit, commit);
  const readTreeFile = async (path: string): Promise<string | undefined> => (await tree.read('after', [path]))[0];
  const dependencies = await findCheckDependencies({ command: check.command, directory: check.folder }, readTreeFile);
  const paths = [...candidates.filter((path) => isTestPath(path) || affectsCheck(path, dependencies)), ...linkPaths];
  const texts = await tree.read('after', paths.slice(0, MAX_SEARCHED_FILES));
  for (const [index, text = ''] of texts.entries()) if (await reachesCheckout(text)) return paths[index];
  return undefined;
}
