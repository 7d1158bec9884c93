// `npm test`: installs what is missing, builds, and runs vitest. Arguments go to vitest, except `--portable`.
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { runWithEachGit } from './git-testbed.mjs';
import { MOUNT_EMPTY_TMP, SHARED_TEMP_DIRECTORY } from './test-tmp.mjs';
import {
  env,
  installNewestNode,
  isProgramMissing,
  getIsolationPrefix,
  preparePortableTestbed,
  prepareTestbed,
  root,
} from './testbed.mjs';

const VITEST = 'node_modules/vitest/vitest.mjs';
const MAX_ERROR_LINES = 25;

const vitestArguments = process.argv.slice(2).filter((argument) => argument !== '--portable');
const isPortableOnly = process.platform !== 'linux' || process.argv.includes('--portable');
const total = { passed: 0, failed: 0 };
/** Repeated after the last run, since a CI log may keep only its end. */
const failureReports = [];

function formatFailures(title, project, { name, message, assertionResults }) {
  const formatFailure = (subject, error) =>
    `FAILED in ${title}: ${relative(project, name)} ${subject}\n${error.split('\n', MAX_ERROR_LINES).join('\n')}\n`;
  const failedTests = assertionResults.filter((test) => test.status === 'failed');
  return [
    ...(message ? [formatFailure('', message)] : []),
    ...failedTests.map((test) => formatFailure(`> ${test.fullName}`, test.failureMessages.join('\n'))),
  ];
}

function runVitest(name, title, { project = root, node = process.execPath, prefix = [] } = {}) {
  console.log(`\nRunning ${title}`);
  const report = join(SHARED_TEMP_DIRECTORY, `fleet-vitest-${process.pid}.json`);
  const reporters = ['--reporter=default', '--reporter=json', `--outputFile.json=${report}`];
  const vitest = [node, VITEST, 'run', '--passWithNoTests', `--project=${name}`, ...reporters, ...vitestArguments];
  const [program, ...args] = [...prefix, ...vitest];
  const { status } = spawnSync(program, args, { cwd: project, env, stdio: 'inherit' });
  const { numPassedTests, numFailedTests, testResults } = JSON.parse(readFileSync(report, 'utf8'));
  rmSync(report);
  failureReports.push(...testResults.flatMap((file) => formatFailures(title, project, file)));
  if (status !== 0 && numFailedTests === 0) failureReports.push(`FAILED in ${title}: an error outside any test\n`);
  total.passed += numPassedTests;
  // A file that cannot be loaded, or an unhandled error, fails no single test.
  total.failed += Math.max(numFailedTests, status === 0 ? 0 : 1);
}

/** False if the arguments filter out every file of the vitest project `name`, whose set-up can then be skipped. */
function hasSelectedFiles(name) {
  const args = [VITEST, 'list', `--project=${name}`, ...vitestArguments, '--filesOnly'];
  return (
    vitestArguments.length === 0 || execFileSync(process.execPath, args, { cwd: root, encoding: 'utf8' }).trim() !== ''
  );
}

function runCoreWorkflowOnNewestNode() {
  const node = installNewestNode();
  const prefix = node && [...getIsolationPrefix(MOUNT_EMPTY_TMP), 'env', `PATH=${dirname(node)}:${env.PATH}`];
  if (node) runVitest('core', 'the core workflow, on the newest Node LTS', { node, prefix });
}

if (isPortableOnly) {
  await preparePortableTestbed();
  runVitest('portable', 'the portable tests; the others need Linux');
} else {
  await prepareTestbed();
  runVitest('isolated', 'the main suites', { prefix: getIsolationPrefix(MOUNT_EMPTY_TMP) });
  if (hasSelectedFiles('git')) runWithEachGit((title, options) => runVitest('git', title, options));
  if (hasSelectedFiles('core')) runCoreWorkflowOnNewestNode();
  // Only this one needs the registry, and it runs no real agent.
  runVitest('install', 'the installation tests');
  if (isProgramMissing('micromamba'))
    console.log('Not run, since micromamba is not on the PATH: the newest git and Node.');
}
for (const failureReport of failureReports) console.log(failureReport);
console.log(`${total.passed} passed, ${total.failed} failed`);
process.exitCode = total.failed === 0 && total.passed > 0 ? 0 : 1;
