import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { matchesGlob } from '#arbiter/glob';
import { readSmallFile } from './small-file.ts';
import { readOrEmpty } from './try-call.ts';

/** Far above any generated config or known_hosts file. */
export const MAX_SSH_FILE_BYTES: number = 32 * 1024 * 1024;

export interface Directive {
  /** In lower case. */
  keyword: string;
  values: string[];
}

/** The words of `line` up to a comment, without their quotes. */
export function splitWords(line: string): string[] {
  const words: string[] = line.match(/(?:"[^"]*"|'[^']*'|\\.|\S)+/g) ?? [];
  const commentIndex = words.findIndex((word) => word.startsWith('#'));
  return (commentIndex < 0 ? words : words.slice(0, commentIndex)).map((word) =>
    word.replaceAll(/"([^"]*)"|'([^']*)'|\\([ "'\\])/g, '$1$2$3'),
  );
}

/** The directives of an ssh_config or sshd_config `text`, whichever Host or Match block they are in. */
export function parseDirectives(text: string): Directive[] {
  return [...text.matchAll(/^[ \t]*(\w+)[ \t=]+(.*)$/gm)].map(([, keyword = '', line = '']) => ({
    keyword: keyword.toLowerCase(),
    values: splitWords(line),
  }));
}

export const isGlob = (pattern: string): boolean => /[*?]|\[.+\]/.test(pattern);

/** The existing paths that the absolute `pattern` matches. A character class matches any one character. */
export function expandGlob(pattern: string): string[] {
  if (!isGlob(pattern) || existsSync(pattern)) return [pattern].filter((path) => existsSync(path));
  const glob = pattern.slice(pattern.lastIndexOf('/') + 1).replaceAll(/\[.+?\]/g, '?');
  return expandGlob(dirname(pattern)).flatMap((directory) =>
    readOrEmpty(() => readdirSync(directory))
      .filter((name) => matchesGlob(glob, name))
      .map((name) => join(directory, name)),
  );
}

export interface ConfigTree {
  /** The text of the file and of each file that it includes, by real path. */
  files: Map<string, string>;
  /** The absolute paths and globs of the Include directives. */
  includePatterns: string[];
  /** In the order in which OpenSSH reads them. */
  directives: Directive[];
}

/** Reads the config file at `path`. A relative Include starts at `baseDirectory`, and `~` stands for `home`. */
export function readConfigTree(path: string, baseDirectory: string, home: string): ConfigTree {
  const tree: ConfigTree = { files: new Map(), includePatterns: [], directives: [] };
  const readMatches = (pattern: string): void => {
    for (const file of expandGlob(pattern).flatMap((match) => readOrEmpty(() => [realpathSync.native(match)]))) {
      const text = tree.files.has(file) ? '' : readSmallFile(file, MAX_SSH_FILE_BYTES);
      if (text === '') continue;
      tree.files.set(file, text);
      for (const directive of parseDirectives(text)) {
        tree.directives.push(directive);
        if (directive.keyword !== 'include') continue;
        for (const value of directive.values) {
          const included = resolve(baseDirectory, expandTokens(value, home));
          tree.includePatterns.push(included);
          readMatches(included);
        }
      }
    }
  };
  readMatches(resolve(path));
  return tree;
}

/** Expands `~`, `%d`, `%i` and the daemon's variables in `path`. Any other token or variable becomes `*`. */
export function expandTokens(path: string, home: string): string {
  const tokens: Record<string, string> = { '~': home, '%d': home, '%%': '%', '%i': String(process.getuid?.()) };
  return path.replaceAll(
    /^~(?=\/)|%.|\$\{(\w+)\}/g,
    (token, name?: string) => (name ? process.env[name] : tokens[token]) ?? '*',
  );
}
