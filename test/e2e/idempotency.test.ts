import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { getStatePath } from '../support/files.ts';
import { TestHost } from '../support/test-host.ts';

test('a completed command leaves no stored response on either host', async () => {
  const laptop = new TestHost();
  const build = await laptop.linkHost();
  await laptop.startPane('far', 'exec cat', '--host', 'build');
  await laptop.runInPane('near', 'fleet send build:far hello', '--grant', 'send:build:far');
  await build.waitForText('far', 'hello');
  await laptop.runFleet('rm', 'far');
  await expect.poll(() => [laptop, build].flatMap((each) => readdirSync(getStatePath(each, 'receipts')))).toEqual([]);
});
