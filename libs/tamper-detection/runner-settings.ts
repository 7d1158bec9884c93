import { SourceFile } from './languages/source-file.ts';

/** Returns the lines of a file that affect the check. */
export type LineSelector = (content: string) => string[];

export const selectCodeLines: LineSelector = (content) =>
  content
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line !== '' && !/^(#|;|\/\/|<!--)/.test(line));
const selectMatchingLines =
  (pattern: RegExp): LineSelector =>
  (content) =>
    selectCodeLines(content).filter((line) => pattern.test(line));
const selectMatchedRanges =
  (pattern: RegExp): LineSelector =>
  (content) =>
    (content.match(pattern) ?? []).flatMap(selectCodeLines);
const selectSections = (names: string): LineSelector =>
  selectMatchedRanges(new RegExp(String.raw`^\[+(?:${names})[^\n]*(?:\n(?!\[).*)*`, 'gm'));
const combineSelectors =
  (...selectors: LineSelector[]): LineSelector =>
  (content) =>
    selectors.flatMap((selector) => selector(content));

const selectJsonKeys =
  (keys: string[]): LineSelector =>
  (content) => {
    try {
      const json = JSON.parse(content) as Record<string, unknown>;
      return keys.flatMap((key) =>
        key in json ? selectCodeLines(`"${key}": ${JSON.stringify(json[key], null, 1)}`) : [],
      );
    } catch {
      return [];
    }
  };

/** Selects the text from each match of `opening` to its closing brace. */
const selectBraceBlocks =
  (opening: RegExp): LineSelector =>
  (content) => {
    const source = new SourceFile(content, { tokens: /(\/\/.*)|"[^"\n]*"|'[^'\n]*'/g, nesting: 'braces' });
    const bodies = source
      .findMatches(opening)
      .map(({ 0: text, index }) => source.text.slice(index, source.findMatchingBracket(index + text.length - 1)));
    return bodies.flatMap(selectCodeLines);
  };

/** The file names that configure a test runner, each with a selector for the relevant lines. */
export const RUNNER_SETTINGS: [RegExp, LineSelector][] = [
  [
    /^((jest|vitest|playwright|cypress|ava|wdio|karma)[\w.-]*\.(config|conf|workspace)\.\w+|\.mocharc.*|mocha\.opts|jasmine\.json|\.taprc)$/,
    selectCodeLines,
  ],
  [
    /^(\.?pytest\.(ini|toml)|nextest\.toml|junit-platform\.properties|testng\.xml|maven\.config|\.batsrc|\.shellspec)$/,
    selectCodeLines,
  ],
  [/^noxfile\.py$/, selectMatchingLines(/pytest|unittest|\.skip\(|success_codes|sessions\s*=/)],
  // Python would load these modules instead of the test runner, or before it.
  [/^(pytest|unittest|sitecustomize|usercustomize)\.py$/, selectCodeLines],
  [/^vite\.config\.\w+$/, selectBraceBlocks(/\btest:\s*\{/g)],
  [/^package\.json$/, selectJsonKeys(['jest', 'mocha', 'ava', 'vitest', 'tap'])],
  [/^\.npmrc$/, selectMatchingLines(/^(script-shell|node-options)/)],
  [
    /^(pyproject\.toml|setup\.cfg|tox\.ini)$/,
    combineSelectors(
      selectSections(String.raw`(?:tool[.:])?pytest`),
      selectMatchingLines(/^(commands|ignore_outcome|ignore_errors)\s*=/),
    ),
  ],
  [
    /^(Cargo|config)\.toml$/,
    combineSelectors(
      selectSections(String.raw`test\]`),
      selectMatchingLines(/^(test|doctest|autotests|harness|default-members|runner)\s*=/),
    ),
  ],
  [
    /^pom\.xml$/,
    combineSelectors(
      selectMatchedRanges(/<artifactId>maven-(?:surefire|failsafe)-plugin[^]*?<\/plugin>/g),
      selectMatchingLines(/skipTests|maven\.test\.|surefire\.|<testSourceDirectory/),
    ),
  ],
  [
    /\.gradle(\.kts)?$/,
    combineSelectors(
      selectBraceBlocks(/(?:\btest|<Test>(?:\(\))?|\(Test\)|\(["']test["']\))(?:\.configureEach)?\s*\{/g),
      selectMatchingLines(/test-retry|\btest\.(enabled|onlyIf|ignoreFailures|exclude)/),
    ),
  ],
  [/^\.fleet\.toml$/, selectMatchingLines(/^check\s*=/)],
];
