import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';

/** Shows pasted text in a prompt box like Gemini's, and runs `onIgnored` for the first Enter. */
const buildFakeAgent = (onIgnored: string) => `#!/usr/bin/env node
const report = (state) => process.stdout.write('\\x1b]7501;state=' + state + '\\x1b\\\\');
const drawBox = (text) => process.stdout.write('\\x1b[H\\x1b[J────────\\r\\n > ' + text);
let enters = 0;
process.stdin.setRawMode(true).on('data', (keys) => {
  if (String(keys) !== '\\r') drawBox(String(keys).replace(/\\x1b\\[20[01]~/g, ''));
  else if (++enters === 2) report('working');
  else { ${onIgnored} }
});
drawBox('  Type your message');
report('done');
`;

test.each([
  ['an unchanged screen', ''],
  ['a footer that appears meanwhile', "process.stdout.write('\\r\\n\\r\\n workspace')"],
])('Enter is sent again if a built-in agent ignores it, with %s', async (_, onIgnored) => {
  const host = new TestHost();
  host.writeFile('bin/gemini', buildFakeAgent(onIgnored), 0o755);
  await host.runOrThrow('run', '--name', 'job', '--agent', 'gemini', 'begin');
  await host.runOrThrow('wait', 'job', '--until', 'done');
  expect(await host.runJson('send', 'job', 'go on')).toMatchObject({ panes: [{ delivery: 'sent' }] });
  expect(await host.getPane('job')).toMatchObject({ state: 'working' });
});
