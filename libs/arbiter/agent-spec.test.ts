import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAgentSpecs } from './agent-spec.ts';
import { isName } from './names.ts';

test('an entry may name a model, which becomes part of the name of its attempt', () => {
  expect(parseAgentSpecs('claude=opus:2@build,pi=ollama/qwen3:8b,codex,gemini=gemini-pro', 'gpt-5')).toEqual([
    { agent: 'claude', model: 'opus', name: 'claude-opus', pin: 'build' },
    { agent: 'claude', model: 'opus', name: 'claude-opus-2', pin: 'build' },
    { agent: 'pi', model: 'ollama/qwen3:8b', name: 'pi-qwen3-8b' },
    { agent: 'codex', model: 'gpt-5', name: 'codex' },
    { agent: 'gemini', model: 'gemini-pro', name: 'gemini-pro' },
  ]);
});

test.each(['claude=', 'claude=--help', 'claude=a b', '=opus'])('%s is rejected', (text) => {
  expect(() => parseAgentSpecs(text)).toThrow(expect.objectContaining({ code: 'usage' }));
});

test('any model gives distinct, valid names', () => {
  const property = fc.property(fc.stringMatching(/^[a-z\d][\w./:[\]-]{0,90}[a-z]$/), (model) => {
    const specs = parseAgentSpecs(`claude=${model}:2`);
    expect(specs.map((spec) => spec.model)).toEqual([model, model]);
    expect(new Set(specs.map(({ name }) => name).filter(isName)).size).toBe(2);
  });
  fc.assert(property, { seed: 1 });
});
