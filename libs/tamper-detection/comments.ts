import type { ChangedFile, FileVersion } from './flag.ts';
import { detectLanguage } from './languages/detect-language.ts';
import { buildStringPattern, joinPatterns, SLASH_COMMENT } from './languages/language.ts';
import { PYTHON } from './languages/python.ts';

const STRINGS = [buildStringPattern('"'), buildStringPattern("'")];
/** The comments and strings of languages without rules, by file extension, in the format of `Syntax.tokens`. */
const TOKENS_BY_EXTENSION: [RegExp, RegExp][] = [
  [/\.(c|cc|cpp|cxx|h|hpp|m|mm|cs|kt|scala|groovy|swift|dart|php|zig)$/, joinPatterns(SLASH_COMMENT, ...STRINGS)],
  [/\.(rb|cr|pl|pm|t|exs?|jl|R|nim|toml|ya?ml)$/, joinPatterns(/(?<!\S)(#(?![!{]).*)/, ...STRINGS)],
  [/\.(lua|hs|sql)$/, joinPatterns(/(--.*)/, ...STRINGS)],
];
const DOCSTRING = /(?<=^\s{0,200}|:\n)[ \t]*"""[^]*?"""/g;

export function findTokenPattern(path: string, content?: string): RegExp | undefined {
  return detectLanguage(path, content)?.tokens ?? TOKENS_BY_EXTENSION.find(([extension]) => extension.test(path))?.[1];
}

/** Returns the lines of a file without comments and trailing whitespace. The line numbers do not change. */
export function getUncommentedLines({ path, content }: FileVersion): string[] {
  const keepNewlines = (text: string): string => text.replace(/[^\n]/g, '');
  const tokens = findTokenPattern(path, content);
  const code = tokens
    ? content.replace(tokens, (token, comment?: string) =>
        comment === undefined || token.startsWith('#!') ? token : keepNewlines(token),
      )
    : content;
  return (detectLanguage(path) === PYTHON ? code.replace(DOCSTRING, keepNewlines) : code)
    .split('\n')
    .map((line) => line.trimEnd());
}

/** False for a file with identical contents: its mode changed, or it was too large to read. */
export function changesOnlyComments({ before, after }: ChangedFile): boolean {
  if (!before || before.path !== after?.path || before.content === after.content) return false;
  const getCode = (version: FileVersion): string => getUncommentedLines(version).filter(Boolean).join('\n');
  return getCode(before) === getCode(after);
}
