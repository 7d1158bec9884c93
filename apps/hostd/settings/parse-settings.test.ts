import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BUILT_IN_AGENTS } from '../agents/catalog.ts';
import { parseSettings } from './parse-settings.ts';
import { BUILT_IN_NAMES } from './schema.ts';

const CUSTOM_AGENT = '[agents.mine]\ncommand = [\n  "my-agent",\n  "{prompt}",\n]\n';

test.each([
  ['nmae = "x"', 'c.toml:1: nmae is not a setting'],
  ['# hi\n\nname = 5', 'c.toml:3: name must be a string'],
  ['name = laptop', 'c.toml:1: name: not valid TOML'],
  [`${CUSTOM_AGENT}aprove_keys = "y"`, 'c.toml:6: agents.mine.aprove_keys is not a setting'],
  [`${CUSTOM_AGENT}[agents.b]\ncommand = "ls"`, 'c.toml:7: agents.b.command must be a list of strings'],
  ['[agents.b]\ncommand = [\n"a",\n2]', 'c.toml:2: agents.b.command[1] must be a string'],
  ['[agents.b]\ncommand = []', 'c.toml:2: agents.b.command must name a program'],
  ['[agents.b]\nextends = "cluade"', 'c.toml:2: agents.b.extends must be one of claude, codex, gemini'],
  [`${CUSTOM_AGENT}extends = "claude"`, 'c.toml:6: agents.mine.extends cannot stand beside command'],
  [`${CUSTOM_AGENT}\n[agents.b]\nargs = []`, 'c.toml:7: agents.b needs command or extends'],
  ['[agents."a/b"]\nextends = "claude"', 'c.toml:1: agents.a/b is not a valid name'],
  ['prefix = "C-m"', 'c.toml:1: prefix must be a control key'],
  ['history_lines = -1', 'c.toml:1: history_lines must be a whole number from 0'],
  ['[alerts]\nsilent_after = "10"', 'c.toml:2: alerts.silent_after must be a duration'],
  ['[notify]\ncmd = "x"', 'c.toml:2: notify.cmd is not a setting'],
  ['notify.command = 1', 'c.toml:1: notify.command must be a shell command'],
])('%j is rejected with its line number and key', (source, message) => {
  expect(() => parseSettings(source, 'c.toml')).toThrow(message);
});

test('the line number is correct after any preceding content, with either line ending', () => {
  const filler = fc.array(
    fc.constantFrom(
      '\n',
      '# bad = 1\n',
      '[agents.N]\nextends = "codex"\n',
      '[agents.N]\ncommand = ["""\nbad = 1\n"""]\n',
    ),
  );
  fc.assert(
    fc.property(filler, fc.constantFrom('\n', '\r\n'), (parts, newline) => {
      const before = parts.map((part, index) => part.replace('.N', `.a${index}`)).join('');
      const source = `${before}[agents.z]\nextends = "claude"\nbad = 1\n`.replaceAll('\n', newline);
      expect(() => parseSettings(source, 'c.toml')).toThrow(`c.toml:${before.split('\n').length + 2}: agents.z.bad is`);
    }),
    { seed: 1 },
  );
});

test('an empty file gives the defaults', () => {
  expect(parseSettings('', 'c.toml')).toEqual({
    prefix: 'C-\\',
    history_lines: 10_000,
    prices: {},
    alerts: { silent_after: '10m' },
    notify: {},
    confinement: { enabled: true, ssh_keys: true },
    agents: {},
  });
});

test('the schema lists exactly the built-in agents', () => {
  expect(BUILT_IN_NAMES).toEqual(BUILT_IN_AGENTS.map(({ name }) => name));
});
