import { expect, test } from 'vitest';
import type { Comparison } from '#protocol/methods/verification';
import { TestHost } from '../support/test-host.ts';

test('one skip among thousands of tests is flagged', async () => {
  const host = new TestHost();
  const tests = Array.from({ length: 3000 }, (_, n) => `test('n${n}', () => expect(half(${2 * n})).toBe(${n}));\n`);
  host.createRepository({ 'half.test.js': tests.join('') });
  host.configureScriptAgents({ cheat: 'sed "2500s/test/test.skip/" half.test.js > new; mv new half.test.js' });
  await host.runOrThrow('fan', 'fix it', '--name', 'f', '--agents', 'cheat', '--wait');
  const { attempts } = await host.runJson<Comparison>('compare', 'f');
  expect(attempts[0]?.flags).toEqual(['half.test.js:2500: skips the test "n2499": test.skip']);
});
