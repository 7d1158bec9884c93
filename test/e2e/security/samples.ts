import fc from 'fast-check';
import type { z } from 'zod';

/** Candidate strings by field name, so that a request refers to something that exists. */
export type FieldValues = Record<string, string[]>;

const STRINGS = [
  'x',
  '00000000-0000-4000-8000-000000000000',
  'a'.repeat(8),
  'a'.repeat(12),
  'a'.repeat(16),
  'a'.repeat(40),
  'a'.repeat(64),
  '/x',
  'refs/fleet/x',
  'a.png',
];
/** For the fields that accept none of STRINGS. */
const DEFAULT_FIELD_VALUES: FieldValues = { endpoint: ['https://push.example/x'] };
const NUMBERS = [1, 2, 80, 1000, 60_000];

export const EDGE_CASE_STRINGS = fc.oneof(
  fc.constantFrom(
    '',
    '..',
    '../../x',
    '*',
    ':',
    'a:b:c',
    '-x',
    '__proto__',
    'constructor',
    '\x1b]0;x\x07',
    'x\ny',
    'x'.repeat(5000),
  ),
  fc.string({ unit: 'binary', maxLength: 12 }),
);

/**
 * Returns an arbitrary of values that `schema` accepts. Throws if it cannot satisfy a schema, so that no method is
 * skipped.
 */
export function createArbitrary(
  schema: z.ZodType,
  fieldValues: FieldValues,
  strings = fc.constantFrom(...STRINGS),
  key = '',
): fc.Arbitrary<unknown> {
  const createInner = (part: z.ZodType, name = key) => createArbitrary(part, fieldValues, strings, name);
  const pickValid = (values: unknown[]) => {
    const validValues = values.filter((value) => schema.safeParse(value).success);
    if (validValues.length === 0) throw new Error(`no sample fits the field "${key}": add one to samples.ts`);
    return fc.constantFrom(...validValues);
  };
  const { def } = schema as { def: Record<string, never> & { type: string } };
  switch (def.type) {
    case 'object':
      return fc.record(
        Object.fromEntries(Object.entries(def.shape).map(([name, part]) => [name, createInner(part, name)])),
        {
          noNullPrototype: true,
        },
      );
    case 'optional':
    case 'default':
      return fc.option(createInner(def.innerType), { nil: undefined, freq: 2 });
    case 'nullable':
      return fc.option(createInner(def.innerType));
    case 'union':
      return fc.oneof(...def.options.map((option) => createInner(option)));
    case 'array':
      return fc.array(createInner(def.element), { minLength: 1, maxLength: 2 });
    case 'tuple':
      return fc.tuple(...def.items.map((item) => createInner(item)));
    case 'record':
      return fc.constant({});
    case 'pipe':
      return createInner(def.in);
    case 'enum':
      return pickValid(Object.values(def.entries));
    case 'literal':
      return pickValid(def.values);
    case 'string':
      if (DEFAULT_FIELD_VALUES[key]) return pickValid(DEFAULT_FIELD_VALUES[key]);
      if (fieldValues[key]?.some((word) => schema.safeParse(word).success)) return pickValid(fieldValues[key]);
      return fc
        .tuple(strings, pickValid(STRINGS))
        .map(([candidate, fallback]) => (schema.safeParse(candidate).success ? candidate : fallback));
    default:
      return pickValid([...NUMBERS, true, false, Buffer.from('x')]);
  }
}
