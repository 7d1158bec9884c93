import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PI } from './pi.ts';
import { AgentFixture } from './fixture.ts';

test('a first prompt that starts with @ is plain text, and resume continues the same conversation', async () => {
  const fixture = await AgentFixture.open(PI);
  expect(await fixture.resumeFirstOfTwo((pane) => `@${pane} talk`)).toEqual({ first: 1, second: 0 });
});

test('without an API key, the agent is blocked at sign-in', async () => {
  const fixture = await AgentFixture.open(PI);
  rmSync(join(fixture.host.home, '.pi/agent/models.json'));
  for (const key of ['ANTHROPIC_AUTH_TOKEN', 'GEMINI_API_KEY']) delete fixture.host.env[key];
  await fixture.startAgent('hello there');
  expect(await fixture.expectItem({ state: 'blocked', kind: 'auth' })).toMatchObject({ message: 'sign in' });
});
