import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';

interface ConformanceCase {
  name: string;
  send: string;
  records: object[];
  reply?: string;
}

const cases = JSON.parse(
  readFileSync(new URL('program-status-cases.json', import.meta.url), 'utf8'),
) as ConformanceCase[];

/** Writes the case, sends a device status query, and prints in hex all input that precedes the reply to that query. */
const PROGRAM = String.raw`stty raw -echo; cat "$1"; printf '\033[5n'
until [[ $got == *$'\033[0n' ]]; do IFS= read -r -N 1 byte; got+=$byte; done
printf 'reply:%s:end\r\n' "$(printf %s "${'$'}{got%$'\033[0n'}" | od -An -v -tx1 | tr -d ' \n')"; exec cat`;

test('every OSC 7501 case produces its records and its reply in a real pane', async () => {
  const host = new TestHost();
  const replies: string[] = [];
  for (const [index, { send }] of cases.entries()) {
    const file = host.writeFile(`case-${index}`, send);
    await host.runOrThrow('run', '--name', `c${index}`, '--size', '400x10', '--', 'bash', '-c', PROGRAM, 'bash', file);
    const [, hex = ''] = /reply:(\w*):end/.exec(await host.waitForText(`c${index}`, ':end')) ?? [];
    replies.push(Buffer.from(hex, 'hex').toString());
  }
  const panes = await host.listPanes();
  expect(cases).toHaveLength(50);
  expect(cases.map(({ name }, index) => ({ name, records: panes[index]?.records, reply: replies[index] }))).toEqual(
    cases.map(({ name, records, reply = '' }) => ({ name, records, reply })),
  );
});
