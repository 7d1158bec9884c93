import { expect, test } from 'vitest';
import { parseProject } from './project-file.ts';

const parse = (source: string) => parseProject(Buffer.from(source), '.fleet.toml');

test('paths are normalized, and all keys are optional', () => {
  expect(parse('copy = ["./.env", "node_modules/", "**/*.local"]')).toEqual({
    copy: ['.env', 'node_modules', '**/*.local'],
    copy_to: [],
  });
});

test.each([
  ['\nsetpu = "x"', '.fleet.toml:2: setpu is not a setting'],
  ['setup = ["npm", "ci"]', '.fleet.toml:1: setup must be a shell command'],
  ['check = " "', 'check must not be empty'],
  ['copy = ".env"', 'copy must be a list'],
  ['copy = ["../other/.env"]', 'copy[0] must be a path inside the repository'],
  ['copy = ["/etc/hosts"]', 'copy[0] must be a path inside the repository'],
  ['copy = [".git/config"]', 'copy[0] must be a path inside the repository'],
  ['setup = npm ci', '.fleet.toml:1: setup: not valid TOML'],
])('%j is rejected', (source, message) => {
  expect(() => parse(source)).toThrow(message);
});

test.each(['latin1', 'utf16le'] as const)(
  'a file encoded as %s is rejected, so that no corrupted command runs',
  (encoding) => {
    const source = Buffer.from('check = "npm test -- café"', encoding);
    expect(() => parseProject(source, '.fleet.toml')).toThrow('.fleet.toml is not UTF-8');
  },
);
