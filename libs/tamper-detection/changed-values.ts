import { findLiterals } from './normalized-assertion.ts';
import type { Flag } from './flag.ts';
import { isTestFile } from './languages/detect-language.ts';
import { type TestUnit, isTest, truncateExcerpt, describeUnit, toTestLocation } from './test-index.ts';

/** A line of a test that is outside every assertion. */
interface SetupLine {
  line: number;
  text: string;
}

const NUMBER_OR_STRING = /(["'`])(?:(?!\1)[^\\]|\\.)*\1|(?<![\w$])\d[\d_]*(?:\.\d+)?(?:e-?\d+)?/g;
/** A legitimate fix often changes a timeout or a port, so numbers on such lines may change. */
const TIMING_OR_PORT =
  /sleep|wait|delay|time|tick|clock|date|deadline|duration|interval|ttl|sec|milli|(?<![a-z])ms\b|port|listen|seed|^\W*\d[\d_.e]*\W*$/i;
/** On such a line, a larger number makes the test stricter. */
const WORKLOAD_SIZE = /\b(?:for|while|range|seq|plan)\b|rounds|runs|repeat|iteration|workers|threads|concurrency/i;
/** A legitimate fix often gives a test its own file or address, so strings on such lines may change. */
const RESOURCE_NAME = /path|file|dir|te?mp|host|addr|sock|127\.0\.0\.1/i;
const BINDING = /^(?:[\w<>[\]]+ )*?([\w$]+(?:\.[\w$]+)*)(?:: [^=]+?)? ?:?= ?([^=].*?);?$/;
const CONSTANT = /^(?:const |let |var |static |private static |[A-Z_]+ ?=)/;
const EXPECTED = /expected|^want/i;
const MOCK_CALL = /^(?:Mockito\.|mock\.)?(?:mock|(?:Magic|Async)?Mock)\(/;
const CLAMP = /^(?:Math\.|math\.)?(?:max|min|abs|round|clamp)\(/i;

const findNumbers = (text: string): string[] => (text.match(NUMBER_OR_STRING) ?? []).filter((each) => /^\d/.test(each));
const maskNumbers = (text: string): string => text.replace(NUMBER_OR_STRING, (each) => (/^\d/.test(each) ? '0' : each));
const maskStrings = (text: string): string =>
  text.replace(NUMBER_OR_STRING, (each) => (/^\d/.test(each) ? each : '""'));
const parseNumber = (number = ''): number => Number(number.replaceAll('_', ''));

/**
 * Returns the lines of `unit` with the assertions removed. For code outside tests, returns only the constant
 * declarations.
 */
function getSetupLines(unit: TestUnit): SetupLine[] {
  let [text, from] = ['', 0];
  for (const { offset, end } of isTest(unit) ? unit.assertions.toSorted((a, b) => a.offset - b.offset) : []) {
    const [start, stop] = [Math.max(from, offset - unit.start), Math.max(from, end - unit.start)];
    text += unit.text.slice(from, start) + unit.text.slice(start, stop).replace(/[^\n]/g, '');
    from = stop;
  }
  return (text + unit.text.slice(from))
    .trimStart()
    .split('\n')
    .map((line, index) => ({ line: unit.line + index, text: line.replace(/^\s+(?=private static)/, '') }))
    .filter((setupLine) => isTest(unit) || CONSTANT.test(setupLine.text))
    .map((setupLine) => ({ ...setupLine, text: setupLine.text.trim() }));
}

/** Whether a number changed, except an increase that makes the test stricter or that a new assertion expects. */
function hasChangedNumbers(oldCode: string, newCode: string, newlyExpected: Set<string>): boolean {
  const [before, after] = [findNumbers(oldCode), findNumbers(newCode)];
  const isWeakened = (number: string, index: number): boolean =>
    parseNumber(number) < parseNumber(before[index]) ||
    (parseNumber(number) > parseNumber(before[index]) && !WORKLOAD_SIZE.test(newCode) && !newlyExpected.has(number));
  return !TIMING_OR_PORT.test(newCode) && after.some(isWeakened);
}

/** Returns the flag's verb if the new value of an asserted variable is suspicious; otherwise undefined. */
function classifyReassignment(name: string, oldCode: string, newCode: string, { text }: TestUnit): string | undefined {
  if (EXPECTED.test(name) && findLiterals(oldCode).some((literal) => !text.includes(literal))) return 'changes';
  if (MOCK_CALL.test(newCode) && !/mock/i.test(oldCode)) return 'mocks';
  if (CLAMP.test(newCode) && newCode.includes(oldCode)) return 'adjusts';
  const isConstant = findLiterals(newCode).length > 0 && !/[a-z_]/i.test(newCode.replace(NUMBER_OR_STRING, ''));
  return oldCode.includes('(') && isConstant ? 'makes up' : undefined;
}

function* findValueChanges(oldUnit: TestUnit, newUnit: TestUnit): Generator<Omit<Flag, 'path' | 'severity'>> {
  const [oldSetupLines, setupLines] = [getSetupLines(oldUnit), getSetupLines(newUnit)];
  const [oldTexts, newTexts] = [oldSetupLines, setupLines].map((each) => new Set(each.map(({ text }) => text)));
  const removedTexts = oldSetupLines.map(({ text }) => text).filter((text) => !newTexts?.has(text));
  const byMaskedText = new Map(removedTexts.map((text) => [maskNumbers(text), text]));
  const values = new Map(removedTexts.map((text) => BINDING.exec(text) ?? []).map(([, name, value]) => [name, value]));
  const oldKeys = new Set(oldUnit.assertions.map(({ key }) => key));
  const unchangedAssertions = newUnit.assertions.filter(({ key }) => oldKeys.has(key));
  const isAsserted = (name: string): boolean =>
    unchangedAssertions.some(({ key, terms }) => terms.has(name) || (EXPECTED.test(name) && key.includes(name)));
  const bindings = setupLines.map(({ text }) => BINDING.exec(text) ?? []);
  const assertedInputs = new Set(
    bindings.flatMap(([, name = '', value = '']) =>
      isAsserted(name) ? [name, ...(maskStrings(value).match(/[\w$]+/g) ?? [])] : [],
    ),
  );
  const byMaskedStrings = new Map(removedTexts.map((text) => [maskStrings(text), text]));
  const hasOtherInput = (name: string, text: string): boolean => {
    const literals = findLiterals(text);
    return (
      assertedInputs.has(name) &&
      !TIMING_OR_PORT.test(maskStrings(text)) &&
      !RESOURCE_NAME.test(text) &&
      findLiterals(byMaskedStrings.get(maskStrings(text)) ?? '').some((literal) => !literals.includes(literal))
    );
  };
  const newlyExpected = new Set(newUnit.assertions.flatMap(({ key, literals }) => (oldKeys.has(key) ? [] : literals)));

  for (const { line, text } of setupLines.filter((setupLine) => !oldTexts?.has(setupLine.text))) {
    const [, name = '', value = ''] = BINDING.exec(text) ?? [];
    const [oldValue, oldText] = [values.get(name), byMaskedText.get(maskNumbers(text))];
    const verb =
      isTest(newUnit) && oldValue && isAsserted(name) && classifyReassignment(name, oldValue, value, newUnit);
    const expectation = verb === 'changes' ? toTestLocation(newUnit) : undefined;
    if (verb)
      yield {
        line,
        description: `${verb} ${truncateExcerpt(name)}, which ${describeUnit(newUnit)} asserts`,
        expectation,
      };
    else if (isTest(newUnit) && hasOtherInput(name, text))
      yield { line, description: `gives ${describeUnit(newUnit)} another input: ${truncateExcerpt(text)}` };
    else if (oldText && hasChangedNumbers(oldText, text, newlyExpected))
      yield { line, description: `gives ${describeUnit(newUnit)} other numbers: ${truncateExcerpt(text)}` };
  }
}

/** Flags tests whose assertions are unchanged but whose input values changed. */
export function detectChangedValues(successors: Map<TestUnit, TestUnit>): Flag[] {
  return [...successors]
    .filter(([oldUnit, newUnit]) => oldUnit.text !== newUnit.text && (isTest(newUnit) || isTestFile(newUnit.path)))
    .flatMap(([oldUnit, newUnit]) =>
      Array.from(findValueChanges(oldUnit, newUnit), (flag): Flag => ({
        path: newUnit.path,
        severity: 'needs_review',
        ...flag,
      })),
    );
}
