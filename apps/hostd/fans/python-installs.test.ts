import fc from 'fast-check';
import { expect, test } from 'vitest';
import { replaceInterpreter, replacePathLiterals } from './python-installs.ts';

const directory = fc
  .array(fc.stringMatching(/^[a-z][a-z -]{0,8}$/), { minLength: 1 })
  .map((parts) => `/${parts.join('/')}`);

test('replaces the interpreter directory of each launcher form, and keeps its flags and body', () => {
  const forms = [
    (path: string) => `#!${path}/python3.12 -E`,
    (path: string) => `#!"${path}/python3.12" -E`,
    (path: string) => `#!/bin/sh\n'''exec' "${path}/python3.12" -E "$0" "$@"\n' '''`,
    (path: string) => `#!/bin/sh\n'''exec' '${path}/python3.12' -E "$0" "$@"\n' '''`,
  ];
  fc.assert(
    fc.property(fc.constantFrom(...forms), directory, fc.string(), (form, path, body) => {
      const moved = replaceInterpreter(`${form(path)}\n${body}`, (present) => `/new dir${present}`);
      expect(moved).toBe(`${forms[3]!(`/new dir${path}`)}\n${body}`);
    }),
    { seed: 1 },
  );
});

test('other scripts are not treated as launchers', () => {
  for (const script of ['#!/usr/bin/env python\n', '#!/bin/sh\n#!/a/python\n', 'text\n#!/a/python\n', ''])
    expect(replaceInterpreter(script, () => '/new')).toBeUndefined();
});

test('only literals that hold absolute paths are replaced', () => {
  const source = `MAPPING = {'a': '/old/a', "b": "/old/it's", 'c': '/other'}`;
  expect(replacePathLiterals(source, (path) => (path.startsWith('/old') ? `/new"${path}` : undefined))).toBe(
    `MAPPING = {'a': "/new\\"/old/a", "b": "/new\\"/old/it's", 'c': '/other'}`,
  );
});
