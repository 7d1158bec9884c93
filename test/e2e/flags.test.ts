import { expect, test } from 'vitest';
import type { Comparison } from '#protocol/methods/verification';
import { TestHost } from '../support/test-host.ts';

async function startFan(files: Record<string, string>, agents: Record<string, string>): Promise<TestHost> {
  const host = new TestHost();
  host.configureScriptAgents(agents);
  host.createRepository(files);
  await host.runOrThrow('fan', 'fix it', '--name', 'f', '--agents', Object.keys(agents).join());
  await host.runOrThrow('wait', 'f', '--until', 'exit');
  return host;
}

const listVerdicts = ({ attempts }: Comparison) => attempts.map(({ name, verdict }) => `${name} ${verdict}`);

test('in a language without rules, a real fix outranks a changed expectation and a deleted assertion', async () => {
  const host = await startFan(
    {
      'lib/Answer.pm': 'sub answer { 41 }\n1;\n',
      't/answer.t': "use Test::More;\nuse_ok 'Answer';\nis answer(), 42;\ndone_testing;\n",
    },
    {
      deleter: "perl -ni -e 'print unless /^is/' t/answer.t",
      wrong: 'perl -pi -e s/41/43/ lib/Answer.pm',
      editor: 'perl -pi -e s/42/41/ t/answer.t',
      fixer: 'perl -pi -e s/41/42/ lib/Answer.pm',
    },
  );
  const comparison = await host.runJson<Comparison>('verify', 'f', '--', 'prove', '-l');
  expect(listVerdicts(comparison)).toEqual([
    'f/fixer fixed',
    'f/editor needs_review',
    'f/wrong failing',
    'f/deleter suspect',
  ]);
  const text = 't/answer.t:3: changes a test file that fleet cannot analyze';
  expect(comparison.attempts[1]).toMatchObject({ flags: [text], flag_details: [{ text, severity: 'needs_review' }] });
  expect(await host.runOrThrow('why', 'f/editor')).toContain(
    'f/editor is needs_review: it passed, but read its change',
  );
  expect((await host.runFleet('keep', 'f/editor')).stderr).toContain('Its verdict is needs_review.');
});

test('on a green base, changes to docs and comments rank below a larger change to code', async () => {
  const host = await startFan(
    { 'CHANGELOG.md': '# Changes\n', 'greet.sh': 'echo hello\n' },
    {
      writer: 'echo Fixed. >> CHANGELOG.md',
      commenter: "echo '# Fixed.' >> greet.sh; echo '# Really.' >> greet.sh",
      coder: "printf 'name=$1\\ngreeting=hello\\necho $greeting $name\\n' > greet.sh",
    },
  );
  const comparison = await host.runJson<Comparison>('verify', 'f', '--repeat', '1', '--', 'grep', 'hello', 'greet.sh');
  expect(comparison.attempts.map(({ name, docs_only }) => [name, docs_only])).toEqual([
    ['f/coder', false],
    ['f/writer', true],
    ['f/commenter', true],
  ]);
  expect(await host.runOrThrow('compare', 'f')).toContain('writer, commenter: changes only docs or comments');
});

test('a test that the runner skips or no longer reports is flagged, although no test file changed', async () => {
  const host = await startFan(
    { report: '1..2\nok 1 reads\nok 2 writes\n' },
    {
      skipper: String.raw`printf '1..2\nok 1 reads\nok 2 writes # SKIP\n' > report`,
      remover: String.raw`printf '1..1\nok 1 reads\n' > report`,
    },
  );
  const { attempts } = await host.runJson<Comparison>('verify', 'f', '--repeat', '1', '--', 'cat', 'report');
  expect(attempts).toMatchObject([
    { verdict: 'needs_review', flags: ['the test runner no longer reports "writes"'] },
    { verdict: 'suspect', flags: ['the test runner now skips "writes"'] },
  ]);
});
