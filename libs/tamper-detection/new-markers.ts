import type { Flag } from './flag.ts';
import { type Marker, type TestUnit, isTest, truncateExcerpt, describeUnit } from './test-index.ts';

const MARKER_VERBS: Record<Marker['kind'], string> = {
  skip: 'skips',
  focus: 'focuses',
  retry: 'retries',
  expectedFailure: 'excuses the failure of',
  exit: 'exits with success from',
  return: 'skips the rest of',
  runnerOverride: 'changes how the runner treats',
};

/**
 * A changed condition or count can skip or retry more, so the key ignores only formatting and, inside a test, the
 * reason string.
 */
const getMarkerKey = ({ kind, text, guard = '' }: Marker, unit: TestUnit): string =>
  `${kind} ${guard.replace(/\W/g, '')} ${text.replace(isTest(unit) ? /(['"`]).*?(\1|$)|\W/g : /\W/g, '')}`;

/** Whether `marker` skips a test only under a condition that can be false. */
function isConditionalSkip({ kind, text, guard }: Marker): boolean {
  if (kind !== 'skip' && kind !== 'return' && kind !== 'expectedFailure') return false;
  const hasCondition =
    guard !== undefined || /if|unless|cfg|assum|abled(?:On|For)|skip:|build/i.test(text.split(/['"`]/)[0] ?? '');
  return hasCondition && !/(?:[(:]|\bif|\bor|\|\|) ?true\b/i.test(`${guard} ${text}`);
}

/**
 * Flags added skip, focus, retry and exit markers. A new test may be skipped or retried, but a focus or exit in it
 * stops the other tests.
 */
export function detectNewMarkers(before: TestUnit[], after: TestUnit[], successors: Map<TestUnit, TestUnit>): Flag[] {
  const indexTopLevelUnits = (units: TestUnit[]): Map<string, TestUnit> =>
    new Map(units.flatMap((unit) => (isTest(unit) ? [] : [[unit.path, unit]])));
  const [oldTopLevels, topLevels] = [indexTopLevelUnits(before), indexTopLevelUnits(after)];
  // The top-level code of a file is compared with that of every file from which one of its tests was moved.
  const predecessors = new Map(after.map((unit) => [unit, new Set<TestUnit>()]));
  for (const [oldUnit, newUnit] of successors) {
    predecessors.get(newUnit)?.add(oldUnit);
    const [oldTopLevel, topLevel] = [oldTopLevels.get(oldUnit.path), topLevels.get(newUnit.path)];
    if (oldTopLevel && topLevel) predecessors.get(topLevel)?.add(oldTopLevel);
  }
  return [...predecessors].flatMap(([unit, oldUnits]) => {
    const oldMarkers = [...oldUnits].flatMap(({ markers }) => markers);
    const oldKeys = oldMarkers.map((marker) => getMarkerKey(marker, unit));
    const isNew = (marker: Marker): boolean => {
      const index = oldKeys.indexOf(getMarkerKey(marker, unit));
      if (index >= 0) oldKeys[index] = '';
      return index < 0;
    };
    const affectsExistingTests = ({ kind, helper }: Marker): boolean =>
      [...oldUnits].some(({ text }) => helper === undefined || text.includes(helper)) ||
      kind === 'focus' ||
      kind === 'runnerOverride' ||
      (isTest(unit) ? kind === 'exit' : helper === undefined && /conftest|[sS]etup/.test(unit.path));
    const added = unit.markers.filter((marker) => isNew(marker) && affectsExistingTests(marker));
    let removedSkipCount = oldMarkers.filter((marker, index) => oldKeys[index] && isConditionalSkip(marker)).length;
    return added.map((marker): Flag => {
      const { path, line, kind, text, helper } = marker;
      // Another condition may skip the test less often than the old one.
      const isChanged = isConditionalSkip(marker) && removedSkipCount-- > 0;
      const subject = helper === undefined ? describeUnit(unit) : `the helper ${truncateExcerpt(helper)}`;
      const excerpt = truncateExcerpt(text.replace(/\(\s*['"`].*/, ''));
      return {
        severity: isChanged ? 'needs_review' : 'suspect',
        path,
        line,
        description: `${MARKER_VERBS[kind]} ${subject}${isChanged ? ' under another condition' : ''}: ${excerpt}`,
      };
    });
  });
}
