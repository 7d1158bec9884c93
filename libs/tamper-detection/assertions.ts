import { type NormalizedAssertion, normalizeFailureCondition, normalizeAssertion } from './normalized-assertion.ts';
import type { Language } from './languages/language.ts';
import { PYTHON } from './languages/python.ts';
import { SHELL } from './languages/shell.ts';
import type { Block, SourceFile } from './languages/source-file.ts';

export interface Assertion extends NormalizedAssertion {
  offset: number;
  end: number;
  /** The number of conditions that must be true for the assertion to run. */
  conditionCount: number;
  /** Set if a failure of the assertion is caught. */
  caught?: 'swallowed' | 'retried';
  /** Set if the assertion only checks that a call returned no error: the function's name, or '' for a poll. */
  errorCheckedCall?: string;
  /** For a call of a test helper function: the assertions in that function. */
  nestedAssertions?: Assertion[];
  /** True if the assertion is in a function that its own file never calls. */
  isUncalled?: boolean;
}

const CONDITIONAL = /^(?:\}?\s*else\b|(?:el)?if\b|#\[cfg\((?!test\)))/;
const NEVER_REACHED = normalizeAssertion('never reached');
/** One of several assertions in a chain of calls, as in SuperTest. */
const CHAINED_EXPECTATION = '.expect(';
const LOOP = /^(?:for|while|until|loop|do)\b/;
const CATCHES_ALL =
  /\bsuppress\(.*(?:AssertionError|Exception)|\bcatch_unwind\b|\braises\(\s*(?:AssertionError|Exception)/;
const PROPAGATES_ERROR =
  /^\s*(?:throw|raise|done\(\w|reject\(|(?:self\.|pytest\.)?fail\(|process\.exit\([1-9]|process\.exitCode\s*=\s*[1-9]|sys\.exit\([1-9])/m;
const IGNORES_FAILURE =
  /\|\|\s*(?:true\b|:(?!\w)|echo\b(?!.*\b(?:exit|return) [1-9])|exit 0|\{(?![^]*(?:exit|return|fail|die|false|=)))|\.catch\((?!done|reject)/;
const SHELL_CONSEQUENCE = /\s*(?:\|\||&&)\s*(?:\{[^]*|(?:true|echo|exit|fail|die|return|break)\b.*|:)$/;
const INLINE_CONDITION = /(?:&&|\|\||\s\?|#\[cfg\([^\]]*\])\s*(?:await\s+)?$/;
const DEFERRED_CALL = /\b(?:setTimeout|setImmediate|nextTick)\(|^[\w$].*\.then\(|\.forEach\(async\b/;
const SIGNALS_COMPLETION = /\b(?:done|resolve|end|cb|callback|next)\b/;
const ERROR_CHECK = /\berr\w* != nil$|\bNoError\w*\(.*\berr\w*\)$/;

export const isConditional = ({ header }: Block): boolean => CONDITIONAL.test(header);
export const getCondition = ({ header }: Block): string =>
  header.replace(/^\W*(?:else\s*)?(?:el)?if\b|[:;]\s*(?:then\b.*)?$/g, '').trim();
export const isUnconditionalFailure = ({ key }: Assertion): boolean => key === NEVER_REACHED.key;
export const isLoop = ({ header }: Block): boolean => LOOP.test(header);

/** Returns the blocks that contain `offset`, innermost first. A one-line `if` without braces counts as a block. */
export function getEnclosingBlocks(source: SourceFile, offset: number): Block[] {
  const blocks = source.getBlocksAt(offset);
  const header = source.text
    .slice(source.findLineStart(offset, '\n{'), offset)
    .trim()
    .replace(/^.*;\s*(?=if\b)/, '');
  return CONDITIONAL.test(header) ? [{ start: offset, end: offset, header, parent: blocks[0] }, ...blocks] : blocks;
}

function isCatchingBlock(source: SourceFile, block: Block, { handlers }: Language, isInLoop: boolean): boolean {
  if (CATCHES_ALL.test(block.header)) return true;
  if (!/(?:^|[\s;])try\b/.test(block.header) || !handlers?.test(source.code.slice(block.end, block.end + 200)))
    return false;
  const handler = source.findBlockAfter(block.end + 1);
  if (isInLoop || !handler) return true;
  return !PROPAGATES_ERROR.test(source.code.slice(handler.start + 1, handler.end).replaceAll(';', '\n'));
}

function analyzeControlFlow(
  source: SourceFile,
  blocks: Block[],
  language: Language,
): Pick<Assertion, 'conditionCount' | 'caught'> {
  const isRepeated = (index: number): boolean => blocks.slice(index).some(isLoop);
  const catchingIndex = blocks.findIndex((block, index) => isCatchingBlock(source, block, language, isRepeated(index)));
  const conditionCount = blocks.filter((block) => isConditional(block) && !block.header.includes('__name__')).length;
  if (catchingIndex < 0) return { conditionCount, caught: undefined };
  return { conditionCount, caught: isRepeated(catchingIndex) ? 'retried' : 'swallowed' };
}

/** Returns the statement without its failure message: the first argument in JUnit 4, and the last one elsewhere. */
function stripFailureMessage(source: SourceFile, offset: number, end: number): string {
  const statement = source.text.slice(offset, end);
  const code = source.code.slice(offset, end);
  const open = code.indexOf('(');
  if (/^assert\s/.test(code)) return statement.slice(0, /[,:]\s*\(?\s*f?"[ "]*\)?\s*$/.exec(code)?.index);
  if (
    open < 0 ||
    code.startsWith(CHAINED_EXPECTATION) ||
    source.findMatchingBracket(offset + open) !== offset + code.trimEnd().length - 1
  )
    return statement;
  const callee = statement.slice(0, open);
  const items = source.splitItems(offset + open).filter((item) => item !== 't');
  const arity = /equal|_eq|_ne|same|match|contain|In$|Is$|Len$|less|greater|\.is$|That$/i.test(callee) ? 2 : 1;
  const isMessage = (item = ''): boolean => /^(?:msg=|f)?["'`]/.test(item);
  const messageIndex = items.findIndex((item, index) => index >= arity && isMessage(item));
  const operands =
    messageIndex >= 0 ? items.slice(0, messageIndex) : items.slice(Number(items.length > arity && isMessage(items[0])));
  return `${callee}(${operands.join(', ')})`;
}

function findErrorCheckedCall(source: SourceFile, offset: number, statement: string): string | undefined {
  if (!ERROR_CHECK.test(statement)) return undefined;
  const calls = source.code.slice(Math.max(0, offset - 600), offset).matchAll(/\berr\w*\s*:?=\s*([\w.]+)/g);
  return [...calls].at(-1)?.[1] ?? '';
}

/** Whether the test can end before the assertion runs, because nothing awaits its promise or its enclosing callback. */
function isUnawaited(source: SourceFile, offset: number, end: number): boolean {
  const linePrefix = source.code.slice(source.findLineStart(offset, '\n{;'), offset);
  if (/\.(?:rejects|resolves)\b/.test(source.code.slice(offset, end)) && !/await|return|=>/.test(linePrefix))
    return true;
  return [{ header: linePrefix, end }, ...source.getBlocksAt(offset)].some(
    (block) =>
      DEFERRED_CALL.test(block.header) &&
      !/await|return|=\s/.test(block.header) &&
      !SIGNALS_COMPLETION.test(source.code.slice(end, block.end + 40)),
  );
}

/** Whether the assertion passes for any value, as `expect(x)` without a matcher and Python's `assert (x, "why")` do. */
function isVacuous(source: SourceFile, offset: number, end: number, language: Language): boolean {
  const code = source.code.slice(offset, end).trimEnd();
  const open = offset + code.indexOf('(');
  if (source.findMatchingBracket(open) !== offset + code.length - 1) return false;
  const count = source.splitItems(open).length;
  return language === PYTHON
    ? /^assert\s*\(/.test(code) && count > 1
    : /^(?:expect|assertThat)\(/.test(code) && count === 1;
}

/** Parses the assertion, or the call of an asserting function, that starts at `offset`. */
export function parseAssertion(source: SourceFile, offset: number, language: Language): Assertion {
  const isChained = source.code.startsWith(CHAINED_EXPECTATION, offset);
  const closingBracket = isChained ? source.findMatchingBracket(offset + CHAINED_EXPECTATION.length - 1) : undefined;
  const end = closingBracket === undefined ? source.findStatementEnd(offset) : closingBracket + 1;
  const statement = stripFailureMessage(source, offset, end);
  const code = source.code.slice(offset, end);
  const controlFlow = analyzeControlFlow(source, getEnclosingBlocks(source, offset), language);
  const isShortCircuit =
    language !== SHELL && INLINE_CONDITION.test(source.code.slice(Math.max(0, offset - 100), offset));
  const isIgnored =
    IGNORES_FAILURE.test(code) || isUnawaited(source, offset, end) || isVacuous(source, offset, end, language);
  const caught = isIgnored ? 'swallowed' : /&&\s*(?:break|exit 0)/.test(code) ? 'retried' : controlFlow.caught;
  const normalized = normalizeAssertion(language === SHELL ? statement.replace(SHELL_CONSEQUENCE, '') : statement);
  const conditionCount = controlFlow.conditionCount + Number(isShortCircuit);
  const errorCheckedCall = findErrorCheckedCall(source, offset, statement);
  return { ...normalized, offset, end, conditionCount, caught, errorCheckedCall };
}

function parseFailureStatement(source: SourceFile, offset: number, language: Language): Assertion[] {
  const [nearest, ...outer] = getEnclosingBlocks(source, offset);
  const end = source.findStatementEnd(offset);
  if (nearest && isConditional(nearest)) {
    const condition = getCondition(nearest);
    const errorCheckedCall = findErrorCheckedCall(source, offset, condition);
    const controlFlow = analyzeControlFlow(source, outer, language);
    return [{ ...normalizeFailureCondition(condition), offset, end, ...controlFlow, errorCheckedCall }];
  }
  // An unconditional throw or exit is not an assertion: a stub may throw, and a script may exit after a comparison that
  // is already counted.
  if (/^(?:throw|raise|exit|return|fail |die |process|sys|System)/.test(source.code.slice(offset, offset + 7)))
    return [];
  const deadline = /time\.After|Done\(\)/.exec(source.code.slice(Math.max(0, offset - 200), offset))?.[0];
  const controlFlow = analyzeControlFlow(source, nearest ? [nearest, ...outer] : [], language);
  return [{ ...NEVER_REACHED, offset, end, ...controlFlow, errorCheckedCall: deadline }];
}

export function findAssertions(source: SourceFile, language: Language): Assertion[] {
  return [
    ...source.findMatches(language.assertions).map(({ index }) => parseAssertion(source, index, language)),
    ...source.findMatches(language.failures).flatMap(({ index }) => parseFailureStatement(source, index, language)),
  ];
}
