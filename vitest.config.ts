import { defineConfig } from 'vitest/config';

// Generous, since tests wait on events and a limit only ends one that has already failed.
const limits = { testTimeout: 240_000, hookTimeout: 120_000, expect: { poll: { timeout: 90_000, interval: 10 } } };

const UNIT_TESTS = ['apps/**/*.test.ts', 'libs/**/*.test.ts'];
/** `npm test` runs these as an unprivileged user, on the system's git and on the newest. They use no real agent. */
const GIT_SUITES = [
  'libs/worktree/**/*.test.ts',
  'test/e2e/git/**/*.test.ts',
  'test/e2e/{fan,fan-hosts,fan-worktrees,keep,attempt-isolation}.test.ts',
];
/** `npm test` runs these again on the newest Node LTS. */
const CORE_WORKFLOW = ['test/docs/readme.test.ts', 'test/e2e/{core-workflow,commands,code-cache}.test.ts'];

/** These need no namespaces, sshd, /proc or real agent, so `npm test` runs them on macOS too. */
const PORTABLE_TESTS = [
  ...UNIT_TESTS,
  'test/docs/{commands,links}.test.ts',
  'test/e2e/{idempotency,keep,large-change,lost-enter,max-agents}.test.ts',
  'test/e2e/status/conformance.test.ts',
];
const LINUX_UNIT_TESTS = [
  'apps/hostd/links/{dial.test.ts,transport/ssh/*.test.ts}',
  'apps/hostd/access/ssh-proxy/ssh-proxy.test.ts',
];

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      {
        test: {
          ...limits,
          name: 'isolated',
          include: [...UNIT_TESTS, 'test/{e2e,docs}/**/*.test.ts'],
          exclude: GIT_SUITES,
        },
      },
      { test: { ...limits, name: 'git', include: GIT_SUITES } },
      { test: { ...limits, name: 'core', include: CORE_WORKFLOW } },
      { test: { ...limits, name: 'portable', include: PORTABLE_TESTS, exclude: LINUX_UNIT_TESTS } },
      {
        test: {
          ...limits,
          hookTimeout: 600_000,
          name: 'bench',
          include: ['test/bench/*.measure.ts'],
          testTimeout: 3_600_000,
        },
      },
      { test: { ...limits, name: 'install', include: ['test/install/**/*.test.ts'], testTimeout: 600_000 } },
    ],
  },
});
