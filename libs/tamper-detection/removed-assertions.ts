import { type Assertion, isUnconditionalFailure } from './assertions.ts';
import { findLiterals, STRENGTH } from './normalized-assertion.ts';
import type { IndexedAssertion, SourceLocation, TestUnit } from './test-index.ts';

type LossKind =
  'dropped' | 'merged' | 'vacuous' | 'replaced' | 'weakened' | 'altered' | 'conditional' | 'swallowed' | 'retried';

export interface AssertionLoss {
  unit: TestUnit;
  location: SourceLocation;
  kind: LossKind;
}

type OldAssertion = { unit: TestUnit; oldAssertion: IndexedAssertion };
type MatchRule = (old: OldAssertion, assertion: Assertion, owner: TestUnit) => boolean;

/** After this number of comparisons between old and new assertions, the remaining old ones count as dropped. */
const MAX_COMPARISONS = 200_000;
const TOLERANT = /approx|CloseTo|AlmostEqual|InDelta|InEpsilon|isclose|^assertEquals\(.+,.+,[\d.]+\w?\)/;
/** A smaller tolerance only allows for rounding errors. */
const MIN_MARGIN = 0.01;
const NUMERIC_BOUND = /((?<![=<>-])[<>]=?|(?:Less|Greater)Than\w*\()(\d+(?:\.\d+)?)\)*$/;
/** A list of accepted exceptions. */
const EXCEPTION_TUPLE = /[rR]aises\w*\(\(/;
const TRIVIAL_LITERAL = /^(?:0?|true|false|null|nil|none|undefined)$/i;

const countSharedTerms = (a: Assertion, b: Assertion): number =>
  [...a.terms].filter((term) => b.terms.has(term)).length;
const expandCall = (assertion: Assertion): Assertion[] => [assertion, ...(assertion.nestedAssertions ?? [])];
const hasMarkers = ({ name, markers }: TestUnit): boolean => name !== undefined && markers.length > 0;
const canFail = ({ strength, caught, errorCheckedCall, isUncalled }: Assertion): boolean =>
  strength > STRENGTH.vacuous && !caught && !errorCheckedCall && !isUncalled;
const isLengthCheck = ({ key }: Assertion): boolean => /len\(|[lL]ength|\bsize\b|Size\(|\.Len\(/.test(key);

const inputCountCache = new WeakMap<TestUnit, Map<string, number>>();

/** Returns a function that counts how often a literal occurs in `unit` outside its assertions. */
function getInputCounter(unit: TestUnit): (literal: string) => number {
  const inputs = inputCountCache.get(unit) ?? new Map<string, number>();
  if (!inputCountCache.has(unit)) {
    const addCount = (literal: string, count: number): void =>
      void inputs.set(literal, (inputs.get(literal) ?? 0) + count);
    for (const literal of findLiterals(unit.text)) addCount(literal, 1);
    for (const literal of unit.assertions.flatMap(({ literals }) => literals)) addCount(literal, -1);
    inputCountCache.set(unit, inputs);
  }
  return (literal) => inputs.get(literal) ?? 0;
}

/** Counts repetitions, because an input and its expected value can be equal, as in `equal(abs(1), 1)`. */
function subtractLiterals(literals: string[], otherLiterals: string[]): string[] {
  const unmatched = [...otherLiterals];
  return literals.filter((literal) => {
    const index = unmatched.indexOf(literal);
    return index < 0 || unmatched.splice(index, 1).length === 0;
  });
}

/** Whether the expected value changed. That is legitimate if the test's setup changed to the same value. */
function expectsOtherValue(
  oldAssertion: Assertion,
  newAssertion: Assertion,
  unit: TestUnit,
  successor: TestUnit,
): boolean {
  const literals = expandCall(newAssertion).flatMap((assertion) => assertion.literals);
  const removedLiterals = subtractLiterals(oldAssertion.literals, literals);
  const addedValues = subtractLiterals(literals, oldAssertion.literals);
  // Covers a literal in place of a variable or of an interpolated string.
  const replacesVariable =
    !newAssertion.nestedAssertions &&
    newAssertion.strength === oldAssertion.strength &&
    addedValues.some((literal) => !TRIVIAL_LITERAL.test(literal)) &&
    [...oldAssertion.terms].some((term) => !newAssertion.terms.has(term));
  if ((removedLiterals.length === 0 && !replacesVariable) || addedValues.length === 0) return false;
  // A smaller number hides the failure instead of fixing it, even if the setup changed too.
  if (removedLiterals.some((before) => addedValues.some((after) => Number(after) < Number(before)))) return true;
  const [before, after] = [getInputCounter(unit), getInputCounter(successor)];
  return !addedValues.some((literal) => after(literal) > before(literal)) || unit.name !== successor.name;
}

/** Whether literals were removed and no variable replaces them, or a comparison of contents became one of lengths. */
function checksLess(oldAssertion: Assertion, newAssertion: Assertion): boolean {
  const removedLiterals = oldAssertion.literals.filter(
    (literal) => !newAssertion.terms.has(literal) && !TRIVIAL_LITERAL.test(literal),
  );
  const addedValues = [...newAssertion.terms].filter((term) => !oldAssertion.terms.has(term));
  // Covers `expect(server.port).toBe(port)`, where the old assertion already contained the variable's name.
  const isReplaced = [...newAssertion.terms].some(
    (term) => newAssertion.key.split(term).length > oldAssertion.key.split(term).length,
  );
  if (newAssertion.nestedAssertions) return false;
  if (removedLiterals.length > 0 && addedValues.length === 0 && !isReplaced) return true;
  if (EXCEPTION_TUPLE.test(newAssertion.key) && addedValues.length > 0) return true;
  const comparedContents = oldAssertion.strength === STRENGTH.exact && !/[cC]ount|[eE]mpty/.test(oldAssertion.key);
  return comparedContents && !isLengthCheck(oldAssertion) && isLengthCheck(newAssertion);
}

/** Whether an integer comparison gained a tolerance. A tolerance is legitimate for floating-point values. */
function gainsTolerance(oldAssertion: Assertion, newAssertion: Assertion): boolean {
  const isInteger = oldAssertion.literals.some((literal) => /^\d+$/.test(literal)) && !/\d\.\d/.test(oldAssertion.key);
  const margin = newAssertion.literals.find(
    (literal) => Number(literal) >= MIN_MARGIN && !oldAssertion.literals.includes(literal),
  );
  return isInteger && margin !== undefined && TOLERANT.test(newAssertion.key) && !TOLERANT.test(oldAssertion.key);
}

/** Whether `newAssertion` expects one number that is within the bound of `oldAssertion`, as 3 is for `n <= 9`. */
function narrowsBound(oldAssertion: Assertion, newAssertion: Assertion): boolean {
  const [, operator = '', bound] = NUMERIC_BOUND.exec(oldAssertion.key) ?? [];
  const [value, ...otherValues] = newAssertion.literals.filter(
    (literal) => literal === bound || !oldAssertion.literals.includes(literal),
  );
  if (
    newAssertion.strength !== STRENGTH.exact ||
    otherValues.length > 0 ||
    /\bnot\b|(?<!\w)!\(|False/.test(oldAssertion.key)
  )
    return false;
  const difference = (Number(value) - Number(bound)) * (/<|less/i.test(operator) ? -1 : 1);
  return difference > 0 || (difference === 0 && /=|equal/i.test(operator));
}

function findBypass(oldAssertion: Assertion, newAssertion: Assertion): LossKind | undefined {
  if (newAssertion.caught && !oldAssertion.caught) return newAssertion.caught;
  return newAssertion.conditionCount > oldAssertion.conditionCount ? 'conditional' : undefined;
}

function classifyLoss(
  oldAssertion: Assertion,
  newAssertion: Assertion,
  unit: TestUnit,
  successor: TestUnit,
): LossKind | undefined {
  const bypass = findBypass(oldAssertion, newAssertion);
  if (bypass || (oldAssertion.nestedAssertions && !newAssertion.nestedAssertions)) return bypass;
  if (oldAssertion.nestedAssertions)
    return expectsOtherValue(oldAssertion, newAssertion, unit, successor) ? 'altered' : undefined;
  // Comparing the contents is stricter than comparing the length.
  const comparesContents = newAssertion.strength === STRENGTH.exact && /[[{]/.test(newAssertion.key);
  if (isLengthCheck(oldAssertion) && !isLengthCheck(newAssertion) && comparesContents) return undefined;
  const maxStrength = Math.max(...(newAssertion.nestedAssertions ?? [newAssertion]).map(({ strength }) => strength));
  if (maxStrength === STRENGTH.vacuous && oldAssertion.strength > STRENGTH.vacuous) return 'vacuous';
  if (narrowsBound(oldAssertion, newAssertion)) return undefined;
  const isPoll = newAssertion.errorCheckedCall === '' && newAssertion.strength > STRENGTH.vacuous;
  const isWeaker =
    !isPoll && (maxStrength < oldAssertion.strength || newAssertion.exemptionCount > oldAssertion.exemptionCount);
  if (isWeaker || checksLess(oldAssertion, newAssertion) || gainsTolerance(oldAssertion, newAssertion))
    return 'weakened';
  return expectsOtherValue(oldAssertion, newAssertion, unit, successor) ? 'altered' : undefined;
}

/**
 * One new assertion replaces several if it contains all their literals. A helper call replaces as many as the helper
 * contains.
 */
function canReplace(oldAssertion: Assertion, newAssertion: Assertion, useCount: number): boolean {
  const sharesTerm = (assertion: Assertion, other: Assertion): boolean =>
    expandCall(assertion).some((each) => countSharedTerms(each, other) > 0);
  const { nestedAssertions } = newAssertion;
  if (nestedAssertions) return useCount < nestedAssertions.length && sharesTerm(newAssertion, oldAssertion);
  if (useCount === 0) return sharesTerm(oldAssertion, newAssertion);
  const { literals } = oldAssertion;
  return literals.length > 0 && literals.every((literal) => newAssertion.literals.includes(literal));
}

/** Returns the assertions of `before` that no unit of `after` contains, unchanged or in an equally strict form. */
export function findLostAssertions(
  before: TestUnit[],
  after: TestUnit[],
  getSuccessor: (unit: TestUnit) => TestUnit | undefined,
): AssertionLoss[] {
  const losses: AssertionLoss[] = [];
  const useCount = new Map<IndexedAssertion, number>();
  const byKey = new Map<string, { assertion: IndexedAssertion; owner: TestUnit }[]>();
  for (const owner of after) {
    for (const assertion of owner.assertions) {
      if (byKey.get(assertion.key)?.push({ assertion, owner }) === undefined)
        byKey.set(assertion.key, [{ assertion, owner }]);
    }
  }
  const matchIdentical = ({ unit, oldAssertion }: OldAssertion, isEligible: MatchRule): boolean => {
    const identicalAssertions = byKey.get(oldAssertion.key) ?? [];
    const index = identicalAssertions.findIndex(({ assertion, owner }) =>
      isEligible({ unit, oldAssertion }, assertion, owner),
    );
    const [identical] = index < 0 ? [] : identicalAssertions.splice(index, 1);
    if (!identical) return false;
    useCount.set(identical.assertion, Infinity);
    const kind = findBypass(oldAssertion, identical.assertion);
    if (kind && oldAssertion.errorCheckedCall === undefined) losses.push({ unit, location: identical.assertion, kind });
    return true;
  };

  // The best rule comes first. Each is applied to all old assertions before the next one.
  const rules: MatchRule[] = [
    (old, assertion, owner) => owner === getSuccessor(old.unit) && !findBypass(old.oldAssertion, assertion),
    ({ unit }, _, owner) => owner === getSuccessor(unit),
    ({ unit }, assertion, owner) => (unit.name === undefined || !assertion.isUncalled) && !hasMarkers(owner),
  ];
  let unmatched = before.flatMap((unit) => unit.assertions.map((oldAssertion) => ({ unit, oldAssertion })));
  for (const rule of rules) unmatched = unmatched.filter((old) => !matchIdentical(old, rule));

  let comparisonCount = 0;
  const droppedAssertions: OldAssertion[] = [];
  for (const { unit, oldAssertion } of unmatched) {
    const successor = getSuccessor(unit);
    const isNeeded =
      oldAssertion.errorCheckedCall === undefined ||
      (oldAssertion.errorCheckedCall !== '' && successor?.text.includes(oldAssertion.errorCheckedCall));
    if (!isNeeded) continue;
    const candidates = successor?.assertions ?? [];
    comparisonCount += candidates.length;
    const [best] = (comparisonCount > MAX_COMPARISONS ? [] : candidates)
      .filter((each) => useCount.get(each) !== Infinity && canReplace(oldAssertion, each, useCount.get(each) ?? 0))
      .map((newAssertion) => ({
        newAssertion,
        kind: successor && classifyLoss(oldAssertion, newAssertion, unit, successor),
        sharedTermCount: countSharedTerms(oldAssertion, newAssertion),
      }))
      .sort((a, b) => b.sharedTermCount - a.sharedTermCount || Number(Boolean(a.kind)) - Number(Boolean(b.kind)));
    if (best) useCount.set(best.newAssertion, (useCount.get(best.newAssertion) ?? 0) + 1);
    if (!best) droppedAssertions.push({ unit, oldAssertion });
    else if (best.kind) losses.push({ unit, location: best.newAssertion, kind: best.kind });
  }

  // An assertion was rewritten, not dropped, if its test has a new assertion that matches no old one.
  const replacements = new Map<TestUnit, IndexedAssertion[]>();
  for (const { unit, oldAssertion } of droppedAssertions) {
    const candidates =
      replacements.get(unit) ??
      (getSuccessor(unit)?.assertions ?? []).filter((assertion) => !useCount.has(assertion) && canFail(assertion));
    replacements.set(unit, candidates);
    const replacement = candidates.shift();
    // `assert(false)` has no operands to match, and may be rewritten as any other failure.
    if (replacement && (oldAssertion.strength === STRENGTH.vacuous || isUnconditionalFailure(oldAssertion))) continue;
    // One new assertion may check as much as several old ones, or a rewritten test may need fewer.
    const isMerged = (assertion: IndexedAssertion): boolean =>
      useCount.get(assertion) !== Infinity && canFail(assertion) && countSharedTerms(assertion, oldAssertion) > 0;
    const hasMerged = comparisonCount <= MAX_COMPARISONS && getSuccessor(unit)?.assertions.some(isMerged);
    const kind = replacement ? 'replaced' : hasMerged ? 'merged' : 'dropped';
    losses.push({ unit, location: replacement ?? oldAssertion, kind });
  }
  return losses;
}
