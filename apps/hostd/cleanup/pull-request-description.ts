import { stripVTControlCharacters } from 'node:util';
import type { TestSummary } from '#protocol/methods/test-evidence';
import type { ComparisonRow } from '#protocol/methods/verification';
import { formatTruncatedList, sanitizeLine, sanitizeLines, truncateToBytes } from '#protocol/text';

const [START_MARKER, END_MARKER] = ['<!-- fleet:start -->', '<!-- fleet:end -->'];
/** GitHub accepts a body of 65,536 characters. A block's two fences can each be as long as its text. */
const MAX_BLOCK_BYTES = 10_000;
const MAX_LISTED_TESTS = 10;

type Evidence = Pick<
  ComparisonRow,
  'agent' | 'verdict' | 'reason' | 'check' | 'runs' | 'passes' | 'base_runs' | 'base_passes' | 'flags'
> & { tests: TestSummary | undefined };

/** In a fenced code block, GitHub interprets no mention, closing keyword, link, image or HTML. */
function formatCodeBlock(text: string): string {
  const plain = sanitizeLines(stripVTControlCharacters(text).replace(/\r\n?/g, '\n')).trim();
  const truncated = truncateToBytes(plain, MAX_BLOCK_BYTES);
  const longestRun = (truncated.match(/`+/g) ?? []).reduce((length, run) => Math.max(length, run.length), 2);
  const fence = '`'.repeat(longestRun + 1);
  return `${fence}text\n${truncated}${truncated === plain ? '' : '\n[truncated]'}\n${fence}`;
}

function listEvidence({ reason, check, runs, passes, base_runs, base_passes, flags, tests }: Evidence): string[] {
  const testLists = (['fixed', 'broken', 'added', 'skipped', 'removed'] as const).flatMap((kind) =>
    tests?.[kind].length ? `tests ${kind}: ${formatTruncatedList(tests[kind], MAX_LISTED_TESTS)}` : [],
  );
  return [
    reason,
    ...(check === null ? [] : [`check: ${check}`]),
    ...(runs === 0 ? [] : [`with these changes: ${passes} of ${runs} runs passed`]),
    ...(base_runs === 0 ? [] : [`without them: ${base_passes} of ${base_runs} runs passed`]),
    ...testLists,
    ...flags.map((flag) => `flag: ${flag}`),
  ];
}

/** Returns the Markdown body of a pull request. `summary` and `evidence` contain text that an agent has written. */
export function formatDescription(summary: string | undefined, evidence: Evidence): string {
  return [
    START_MARKER,
    ...(summary?.trim() ? ["### The agent's summary", formatCodeBlock(summary)] : []),
    `### Verdict: ${evidence.verdict.replace('_', ' ')}`,
    formatCodeBlock([...listEvidence(evidence), `agent: ${evidence.agent}`].map(sanitizeLine).join('\n')),
    END_MARKER,
  ].join('\n\n');
}

/** Preserves the text of `body` around the generated section. A body without that section is not changed. */
export function replaceGeneratedSection(body: string, section: string): string {
  // An agent's text can contain the markers too, but only between the outermost pair.
  const [start, end] = [body.indexOf(START_MARKER), body.lastIndexOf(END_MARKER)];
  return start < 0 || end < start ? body : body.slice(0, start) + section + body.slice(end + END_MARKER.length);
}
