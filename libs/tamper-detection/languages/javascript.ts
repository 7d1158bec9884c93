import { joinPatterns, type Declaration, type Language, buildStringPattern, SLASH_COMMENT } from './language.ts';
import type { SourceFile } from './source-file.ts';

const TEMPLATE = /`[^`\\]*(?:\\[^][^`\\]*)*`?/;
const REGULAR_EXPRESSION = /(?<=[(,=:!&|?[]\s?)\/(?:[^/\\\n[]|\\.|\[(?:[^\]\\\n]|\\.){0,200}\]){1,500}\//;
const MODIFIER = 'only|skip|todo|fixme|each|for|concurrent|serial|sequential|skipIf|runIf|if|fails|failing|ignore';
const TEST_CALL = joinPatterns(
  String.raw`(?<![\w$.])(?:(?:t|Deno|QUnit|tap)\.test|[xf]?it|x?test|specify)(?:\.(?:${MODIFIER}))*\s*(?=[(${'`'}])`,
);

function findTests(source: SourceFile): Declaration[] {
  return source.findMatches(TEST_CALL).flatMap(({ 0: callee, index }) => {
    // In `it.each(cases)('name', …)` the name is in the second call.
    let open = source.code.indexOf('(', index + callee.length);
    const after = (source.findMatchingBracket(open) ?? open) + 1;
    if (source.code[after] === '(') open = after;
    const [name, ...rest] = source.splitItems(open);
    if (name === undefined || (rest.length === 0 && !/^['"`{]|=>|^(async )?function/.test(name))) return [];
    const title = rest.length === 0 ? (/(['"`]).*?\1/.exec(name)?.[0] ?? '') : name;
    const end = (source.findMatchingBracket(open) ?? open) + 1;
    return { name: title.replace(/^['"`]|['"`]$/g, ''), start: index, end };
  });
}

export const JAVASCRIPT: Language = {
  files: /\.[cm]?[jt]sx?$/,
  testFiles:
    /(^|\/)(tests?|specs?|__tests__|e2e|cypress)\/|(^|[/._-])(tests?|spec|cy)([.-][^/]*)?\.[cm]?[jt]sx?$|[sS]etupTests|(jest|vitest)\.setup/,
  discoveredFiles: /(^|\/)(tests?|specs?|__tests__)\/|(^|[/._-])(tests?|spec|cy)\.[cm]?[jt]sx?$|(^|\/)test-[^/]*$/,
  tokens: joinPatterns(SLASH_COMMENT, buildStringPattern('"'), buildStringPattern("'"), TEMPLATE, REGULAR_EXPRESSION),
  nesting: 'braces',
  findTests,
  functions:
    /\bfunction\s+([\w$]+)|\bconst\s+([\w$]+)\s*=\s*(?:async\s*)?(?:function\b|(?:\([^()]*\)|\w+)(?::[^=\n]{1,80})?\s*=>)/g,
  assertions: joinPatterns(
    /(?<![\w$.])expect(?:\.soft|\.poll)?\s*\(/,
    /(?<![\w$.])(?:t\.)?assert(?:\.(?!fail\b)\w+)*\s*\(/,
    /(?<![\w$.])(?:t\.)?(?:strictEqual|deepStrictEqual|deepEqual|not\w*Equal|equal|ok|throws|rejects|doesNot[A-Z]\w*|ifError)\(/,
    /(?<=\)\s{0,40})\.expect\(/,
    /(?<![\w$.])t\.(?:is|not|true|false|truthy|falsy|same|strict[A-Z]\w*|like|match|has|type|error|equals|regex|throws\w*|resolves|not[A-Z]\w*|snapshot)\(/,
    /(?<![\w$.])(?:assert|expect)[A-Z]\w*[(<]/,
    /(?<![\w$.])[\w$][\w$.]{0,80}(?:\((?:[^()\n]|\([^()\n]{0,80}\)){0,200}\))?\.should\b/,
  ),
  failures: /\bthrow\b|\bprocess\.exit\([1-9]|\bprocess\.exitCode\s*=\s*[1-9]|\b(?:assert|t|expect)\.fail\(/g,
  handlers: /^\s*catch\b/,
  markers: {
    skip: joinPatterns(
      /\b(?:it|test|describe|suite|context|specify|t|this|ctx|QUnit)(?:\.\w+)?\.(?:skip|todo|fixme|skipIf|runIf|ignore)\b/,
      /\b(?:it|test|describe)\[['"`]skip/,
      /(?<![\w$.])(?:x(?:it|test|describe|context|specify)|pending|skip|fc\.pre)\s*[(.]/,
      /(?<=['"`],\s{0,20}\{[^{}]{0,80})\b(?:skip|todo)\s*(?::\s*(?!false\b|\s)|(?=[,}]))|\bignore:\s*true/,
    ),
    focus:
      /\b(?:it|test|describe|suite|context|specify|QUnit)(?:\.\w+)?\.only\b|(?<![\w$.])f(?:it|describe)\s*\(\s*['"`]|\bonly:\s*true/g,
    retry: joinPatterns(
      /\b(?:jest\.retryTimes|this\.retries|(?:it|test)\.flaky)\(/,
      /(?<=(?:['"`}],|configure\(|setConfig\()\s{0,20}\{[^{}]{0,80})\b(?:retry|retries)\s*:\s*(?!0|\s)/,
      /(?<=\b(?:it|test)\(['"`][^\n]{0,200},\s{0,20})\w*[rR]etr(?:y|ies)\w*\(/,
    ),
    expectedFailure: /\b(?:it|test)(?:\.\w+)?\.(?:fails|failing|fail)\b/g,
    exit: /\bprocess\.exit\(\s*0?\s*\)|\bprocess\.exitCode\s*=\s*0/g,
    runnerOverride:
      /(?<![\w$.])(?:(?:globalThis|global)\.expect|assert\.\w+)\s*=(?![=>])|\b(?:const|let|var|function)\s+(?:expect|assert)\s*(?:\(|=\s*(?:\(|function|new Proxy))|\bprocess\.on\(['"](?:uncaughtException|unhandledRejection)|\bexpect\.extend\(\{\s*to(?:Be|Equal|StrictEqual|Throw|Match|Contain)\b/g,
  },
  tables:
    /\.(?:each|for)\(\s*\[|\b(?:const|let)\s+\w*(?:[cC]ases|CASES|[tT]ests|[sS]cenarios)\b[^=\n]{0,80}=\s*\[|\bof\s+\[/g,
};
