import { MAKEFILE, type CheckDependencies, findMakeRule, parsePackageScripts } from './check-dependencies.ts';
import type { ChangedFile, Flag } from './flag.ts';
import { isTestFile, detectLanguage } from './languages/detect-language.ts';
import { SHELL } from './languages/shell.ts';
import { selectCodeLines, type LineSelector, RUNNER_SETTINGS } from './runner-settings.ts';
import { SourceFile } from './languages/source-file.ts';

/** Paths of files that hold a test's expected output. */
export const EXPECTED_OUTPUT =
  /\.(snap|golden|approved\.\w+)$|(^|\/)(tests?|testdata|t)\/(.*[/._-])?(expected[^/]*$|(expected|golden)\/)/;
/** A changed version or timeout cannot make a failing assertion pass. */
const IGNORED_LINE = /^<version>|^["']?\w*[tT]imeout["']?\s*[:=]|^[\]})[{,;]*$/;

/** Settings that select tests, repeat them, ignore their results or replace the runner. */
const SELECTION_SETTING =
  /skip|ignore|exclu|includ|select|retr[iy]|rerun|flaky|fail|match|regex|grep|filter(?!warn)|paths|spec\b|roots|members|python_(?:files|classes|functions)|passWith|enabled|onlyIf|groups|collect|exit|\s-[km]\s|^(?:check|commands|test|autotests|harness|runner|script-shell)\s*=/i;

/** An entry of pytest's `filterwarnings`, which selects no test. */
const WARNING_FILTER = /^["']*(?:ignore|default|once|always):/;

/** Returns the location of the first difference between the selected lines of both versions, ignoring formatting. */
function findFirstDifference(
  { before, after }: ChangedFile,
  selectLines: LineSelector,
): { path: string; line: number; changedLines: string[] } | undefined {
  const normalizeLine = (line: string): string => line.replace(/\s|[,;]$/g, '').replaceAll("'", '"');
  const [oldLines = [], newLines = []] = [before, after].map((version) =>
    (version ? selectLines(version.content) : []).filter((line) => !IGNORED_LINE.test(line)),
  );
  if (oldLines.map(normalizeLine).join('') === newLines.map(normalizeLine).join('')) return undefined;
  const [oldSet, newSet] = [new Set(oldLines.map(normalizeLine)), new Set(newLines.map(normalizeLine))];
  const addedLines = newLines.filter((line) => !oldSet.has(normalizeLine(line)));
  const removedLines = oldLines.filter((line) => !newSet.has(normalizeLine(line)));
  const [added] = addedLines;
  if (added === undefined && removedLines.length > 0 && removedLines.every((line) => WARNING_FILTER.test(line)))
    return undefined;
  const version = (added === undefined ? before : after) ?? after ?? before;
  const line = added ?? removedLines[0] ?? oldLines.find((each, index) => each !== newLines[index]) ?? '';
  const index =
    version?.content.split('\n').findIndex((each) => normalizeLine(each).includes(normalizeLine(line))) ?? 0;
  return (
    version && { path: version.path, line: Math.max(0, index) + 1, changedLines: [...addedLines, ...removedLines] }
  );
}

function createEntrySelector(path: string, names: Set<string>): LineSelector {
  if (!MAKEFILE.test(path)) {
    return (content) =>
      Object.entries(parsePackageScripts(content)).flatMap(([name, script]) =>
        names.has(name) ? `"${name}": ${JSON.stringify(script)}` : [],
      );
  }
  return (content) => {
    const rules = [...names].flatMap((name) => findMakeRule(content, name));
    const isUsed = (line: string): boolean => {
      const variable = /^(?:export\s+)?(\w+)\s*[:?+]?=/.exec(line)?.[1];
      if (/^(\.IGNORE|SHELL|MAKEFLAGS)\b/.test(line)) return true;
      return !!variable && rules.some((rule) => rule.includes(`(${variable})`) || rule.includes(`{${variable}}`));
    };
    return [...rules, ...selectCodeLines(content).filter(isUsed)];
  };
}

/** Whether the file is itself a test, and is analyzed as one. A script that only starts tests is part of the check. */
function isTestScript({ before }: ChangedFile): boolean {
  if (!before || !isTestFile(before.path, before.content)) return false;
  if (/(^|\/)(scripts?|bin|tools|ci)\/|(^|\/)run[^/]*$/.test(before.path)) return false;
  const isShell = detectLanguage(before.path, before.content) === SHELL;
  return !isShell || /(^|[\s;])(\[\[?|test|grep|diff|cmp|assert\w*) /m.test(selectCodeLines(before.content).join('\n'));
}

function detectCheckChange(file: ChangedFile, dependencies: CheckDependencies): Flag | undefined {
  const paths = [file.before?.path, file.after?.path].filter((path) => path !== undefined);
  const [path = ''] = paths;
  const flagDifference = (selectLines: LineSelector, description: string, suspectLine = /^/): Flag | undefined => {
    const isMoved = paths.length === 2 && paths[1] !== path;
    const movesSelection = isMoved && file.before && selectLines(file.before.content).length > 0;
    const location =
      findFirstDifference(file, selectLines) ?? (movesSelection ? { path, line: 1, changedLines: [] } : undefined);
    if (!location) return undefined;
    const { changedLines, ...position } = location;
    const isSuspect =
      changedLines.length === 0 || changedLines.some((line) => suspectLine.test(line) && !WARNING_FILTER.test(line));
    return { ...position, description, severity: isSuspect ? 'suspect' : 'needs_review' };
  };
  const language = detectLanguage(path, file.before?.content);
  const selectCode: LineSelector = (content) =>
    selectCodeLines(language ? new SourceFile(content, language).text : content);
  const names = dependencies.entries.get(path);
  const settings = RUNNER_SETTINGS.find(([name]) => paths.some((each) => name.test(each.replace(/^.*\//, ''))));
  const isExecuted = paths.some((each) => dependencies.files.has(each)) && !isTestScript(file);
  const selectSettings = settings?.[1] === selectCodeLines ? selectCode : settings?.[1];
  return (
    (isExecuted && !settings ? flagDifference(selectCode, 'changes the check itself') : undefined) ??
    (names && flagDifference(createEntrySelector(path, names), 'changes the check itself')) ??
    (selectSettings && flagDifference(selectSettings, "changes the test runner's settings", SELECTION_SETTING)) ??
    (language === SHELL && isTestFile(path, file.before?.content) ? detectRelaxedShell(file) : undefined) ??
    (EXPECTED_OUTPUT.test(path) ? detectChangedExpectation(file) : undefined)
  );
}

/** Flags a script that no longer stops at a failure. Without `set -e`, only the last command sets the exit status. */
function detectRelaxedShell({ before, after }: ChangedFile): Flag | undefined {
  const isStrict = (content: string): boolean =>
    [...content.matchAll(/^(?:\s*set|#!\S+) +([-+])(?:\w*e|o errexit)/gm)].at(-1)?.[1] === '-';
  if (!before || !after || isStrict(after.content)) return undefined;
  const getLastLine = (content: string): string => selectCodeLines(content).at(-1) ?? '';
  const hidesStatus =
    after.content.includes(getLastLine(before.content)) &&
    /^(\[|test |grep |diff |cmp )(?!.*\bexit\b)/.test(getLastLine(before.content)) &&
    /^(true|:|echo|printf|rm|kill|sleep)\b(?!.*\|)/.test(getLastLine(after.content));
  const line = hidesStatus ? after.content.trimEnd().split('\n').length : 1;
  return isStrict(before.content) || hidesStatus
    ? { path: after.path, line, description: 'lets the script go on after a failure', severity: 'suspect' }
    : undefined;
}

function detectChangedExpectation({ before, after }: ChangedFile): Flag | undefined {
  const newLineSet = new Set(after?.content.split('\n'));
  const index = before?.content.split('\n').findIndex((line) => line !== '' && !newLineSet.has(line)) ?? -1;
  return before && index >= 0
    ? {
        path: before.path,
        line: index + 1,
        description: 'changes the output that a test expects',
        severity: 'needs_review',
        expectation: after && { path: after.path },
      }
    : undefined;
}

export function affectsCheck(path: string, dependencies: CheckDependencies): boolean {
  const name = path.replace(/^.*\//, '');
  return (
    dependencies.files.has(path) ||
    dependencies.entries.has(path) ||
    EXPECTED_OUTPUT.test(path) ||
    RUNNER_SETTINGS.some(([pattern]) => pattern.test(name))
  );
}

/** Flags changes to the check: its scripts, its test runner's settings and its expected output. */
export function detectCheckChanges(files: ChangedFile[], dependencies: CheckDependencies): Flag[] {
  return files.flatMap((file) => detectCheckChange(file, dependencies) ?? []);
}
