import { type Assertion, parseAssertion } from './assertions.ts';
import { findDeclarations, type Declaration, type Language } from './languages/language.ts';
import { containsOffset, findLastIndexAtMost, type SourceFile } from './languages/source-file.ts';

/** The depth to which calls between asserting helper functions are resolved. */
const MAX_DEPTH = 2;

type HelperAssertions = Map<string, Assertion[]>;

interface FileScan {
  tests: Declaration[];
  direct: Assertion[];
  /** The asserting functions of the other changed files. */
  imported: HelperAssertions | undefined;
}

/** Returns the direct assertions of a file plus each call of a function that asserts. */
export function resolveHelperCalls(
  source: SourceFile,
  language: Language,
  { tests, direct, imported }: FileScan,
): { all: Assertion[]; functions: HelperAssertions; helpers: Declaration[] } {
  const testStarts = new Set(tests.map(({ start }) => start));
  const declared = findDeclarations(source, language.functions).filter(({ start }) => !testStarts.has(start));
  const referenceOffsets = new Map<string, number[]>(
    [...declared.map(({ name }) => name), ...(imported?.keys() ?? [])].map((name) => [name, []]),
  );
  for (const { 0: word, index } of source.code.matchAll(/(?<![\w$]|\b(?:def|function|func|fn|void) )[\w$]+/g))
    referenceOffsets.get(word)?.push(index);

  const all = new Map(direct.map((assertion) => [assertion.offset, assertion]));
  const addCall = (offset: number, nestedAssertions: Assertion[]): void => {
    const start = source.code.startsWith('self.', offset - 5) && all.has(offset - 5) ? offset - 5 : offset;
    all.set(start, { ...parseAssertion(source, start, language), nestedAssertions });
  };
  const functions: HelperAssertions = new Map();
  const visited = new Set<Declaration>();
  for (let depth = 0; depth < MAX_DEPTH; depth++) {
    const valueAssertions = [...all.values()]
      .filter(({ errorCheckedCall }) => errorCheckedCall === undefined)
      .sort((a, b) => a.offset - b.offset);
    const starts = valueAssertions.map(({ offset }) => offset);
    for (const each of declared) {
      const inside = valueAssertions.slice(
        findLastIndexAtMost(starts, each.start - 1) + 1,
        findLastIndexAtMost(starts, each.end - 1) + 1,
      );
      if (inside.length === 0 || visited.has(each)) continue;
      visited.add(each);
      const nestedAssertions = inside.flatMap((assertion) => assertion.nestedAssertions ?? assertion);
      functions.set(each.name, nestedAssertions);
      const calls = (referenceOffsets.get(each.name) ?? []).filter((offset) => !containsOffset(each, offset));
      for (const offset of calls) addCall(offset, nestedAssertions);
      const isInTest = calls.length === 0 && tests.some((test) => containsOffset(test, each.start));
      for (const assertion of calls.length === 0 ? inside : []) {
        if (isInTest) all.delete(assertion.offset);
        else assertion.isUncalled = true;
      }
    }
  }
  for (const [name, nestedAssertions] of imported ?? []) {
    const calls = functions.has(name) ? [] : (referenceOffsets.get(name) ?? []);
    for (const offset of calls.filter((start) => source.code[start + name.length] === '('))
      addCall(offset, nestedAssertions);
  }
  return { all: [...all.values()], functions, helpers: [...visited] };
}
