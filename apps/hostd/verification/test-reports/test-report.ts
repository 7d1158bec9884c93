import { execFile } from 'node:child_process';
import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify, stripVTControlCharacters } from 'node:util';
import { hasFailed, type TestReport, type TestResult } from '#arbiter/test-results';
import type { Environment } from '#protocol/environment';
import { shellQuote } from '#protocol/text';
import { parseFailureSummaries, parseUncaughtAssertion } from './failure-summaries.ts';
import { parseGoEvents, parseJunit, parseTap } from './structured-formats.ts';

/** Enough for about 50,000 tests. It applies to the output of a run, and to all of its report files together. */
const MAX_REPORT_BYTES = 16 * 1024 * 1024;
/** Maven and Gradle write one file for each test class. */
const MAX_REPORT_FILES = 5000;
const MAX_NAME_LENGTH = 500;
/** The start of a file, by which its format is recognized. */
const HEADER_BYTES = 1024;
const REPORT_HEADER = /<testsuites?[\s>]|^TAP version |^1\.\.\d|^(?:not )?ok \d|^\{"(?:Time|Action)":/m;
const REPORT_EXTENSIONS = ['xml', 'tap', 'json', 'jsonl'];
const SKIPPED_DIRECTORIES = ['.git', 'node_modules', 'site-packages'];
const PYTEST_REPORT = '.fleet-pytest.xml';
const PYTEST_SETTINGS = ['pytest.ini', 'pyproject.toml', 'tox.ini', 'setup.cfg'];

const execFileAsync = promisify(execFile);

/** Returns undefined unless `path` is a regular file whose start matches `header`. Throws above `maxBytes`. */
async function readRegularFile(path: string, header: RegExp, maxBytes: number): Promise<string | undefined> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(() => {});
  if (!file) return undefined;
  try {
    const stats = await file.stat();
    if (!stats.isFile()) return undefined;
    const { buffer } = await file.read(Buffer.alloc(HEADER_BYTES), 0, HEADER_BYTES, 0);
    if (!header.test(new TextDecoder().decode(buffer))) return undefined;
    if (stats.size > maxBytes) throw new Error(`${path} is larger than ${maxBytes} bytes`);
    return await file.readFile('utf8');
  } finally {
    await file.close();
  }
}

/** Whether the command or the settings in `directories` configure pytest's JUnit report, which fleet must not override. */
export async function configuresPytestReport(command: string, directories: string[]): Promise<boolean> {
  const paths = directories.flatMap((directory) => PYTEST_SETTINGS.map((name) => join(directory, name)));
  const settings = paths.map((path) => readRegularFile(path, /^/, MAX_REPORT_BYTES).catch(() => ''));
  return /junit-?xml/.test([command, ...(await Promise.all(settings))].join('\n'));
}

/** Returns the variables that make pytest write a JUnit report into `temporaryDirectory`. */
export function getPytestVariables(
  { PYTEST_ADDOPTS: options = '' }: Environment,
  temporaryDirectory: string,
): Environment {
  if (/junit-?xml/.test(options)) return {};
  return { PYTEST_ADDOPTS: `${options} --junitxml=${shellQuote(join(temporaryDirectory, PYTEST_REPORT))}`.trim() };
}

/** Collects the complete output of a run, up to MAX_REPORT_BYTES. */
export class OutputCollector {
  private chunks: Buffer[] = [];
  private byteCount = 0;

  add(chunk: Buffer): void {
    this.byteCount += chunk.length;
    if (this.byteCount > MAX_REPORT_BYTES) this.chunks = [];
    else this.chunks.push(chunk);
  }

  /** Returns '' if the output was too long. */
  getText(): string {
    return Buffer.concat(this.chunks).toString();
  }
}

interface FinishedRun {
  output: string;
  hasPassed: boolean;
  directory: string;
  temporaryDirectory: string;
  /** A file that is older than everything that the run wrote, and newer than the rest of `directory`. */
  stampPath: string;
}

async function readReportFiles({ output, directory, temporaryDirectory, stampPath }: FinishedRun): Promise<string[]> {
  const matchAnyName = (names: string[]): string[] => [
    '(',
    ...names.flatMap((name) => ['-o', '-name', name]).slice(1),
    ')',
  ];
  const { stdout } = await execFileAsync('find', [
    directory,
    ...matchAnyName(SKIPPED_DIRECTORIES),
    ...'-prune -o -type f -cnewer'.split(' '),
    stampPath,
    ...matchAnyName(REPORT_EXTENSIONS.map((extension) => `*.${extension}`)),
    '-print0',
  ]);
  const paths = stdout.split('\0').slice(0, -1).sort();
  if (paths.length > MAX_REPORT_FILES) throw new Error(`the run wrote more than ${MAX_REPORT_FILES} report files`);
  // Each pytest process overwrites the report of the previous one.
  if (output.split('generated xml file: ', 3).length < 3) paths.push(join(temporaryDirectory, PYTEST_REPORT));
  const texts: string[] = [];
  let remainingBytes = MAX_REPORT_BYTES;
  for (const path of paths) {
    const text = await readRegularFile(path, REPORT_HEADER, remainingBytes);
    if (text === undefined) continue;
    remainingBytes -= Buffer.byteLength(text);
    texts.push(text);
  }
  return texts;
}

/** Removes what differs between runs or terminals: colors, a BOM, carriage returns, and the path of the tree. */
export function normalizeText(text: string, directory: string): string {
  const plain = stripVTControlCharacters(text).replace(/^\uFEFF|\r(?=\n)/g, '');
  return plain.replaceAll(`${pathToFileURL(directory).href}/`, '').replaceAll(`${directory}/`, '');
}

async function parseStructuredFormats(text: string): Promise<TestResult[]> {
  const start = text.search(/^(?:<\?xml[^>]{0,200}>\s{0,200})?<testsuites?[\s>]/m);
  const end = Math.max(...['</testsuite>', '</testsuites>'].map((tag) => text.lastIndexOf(tag) + tag.length));
  if (start !== -1 && text.includes('<testcase')) return parseJunit(text.slice(start, end));
  return [...(await parseGoEvents(text)), ...(await parseTap(text))];
}

/** Truncates long names, and numbers the repetitions of a name. */
function toUniqueNames(results: TestResult[]): TestResult[] {
  const counts = new Map<string, number>();
  return results.map(({ name: fullName, status }) => {
    const name = fullName.slice(0, MAX_NAME_LENGTH);
    const count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    return { name: count === 1 ? name : `${name} [${count}]`, status };
  });
}

/**
 * Reads the per-test results of a run from its output and from the files that it wrote. A report that is malformed or
 * too large is ignored, so the exit code alone decides.
 */
export async function readTestReport(run: FinishedRun): Promise<TestReport | undefined> {
  const output = normalizeText(run.output, run.directory);
  const parseFiles = async (): Promise<TestResult[]> => {
    const results: TestResult[][] = [];
    for (const text of await readReportFiles(run))
      results.push(await parseStructuredFormats(normalizeText(text, run.directory)));
    return results.flat();
  };
  // A runner may write the same results to a file and to its output, so only one of them is used.
  for (const parse of [parseFiles, () => parseStructuredFormats(output)]) {
    const results = await parse().catch((): TestResult[] => []);
    const agreesWithExitCode = run.hasPassed ? results.length > 0 : results.some(hasFailed);
    if (agreesWithExitCode) return { results: toUniqueNames(results), isComplete: true };
  }
  if (run.hasPassed) return undefined;
  const summarized = parseFailureSummaries(output);
  const results = summarized.length > 0 ? summarized : parseUncaughtAssertion(output);
  return results.length > 0 ? { results: toUniqueNames(results), isComplete: false } : undefined;
}
