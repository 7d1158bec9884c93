import { expect, test } from 'vitest';
import type { PaneSummary } from '#protocol/methods/inbox';
import { getPaneStyle, STATE_STYLES } from './state-styles.ts';

test('each state has a unique label and symbol', () => {
  const styles = Object.values(STATE_STYLES);
  const distinctCounts = [styles.map(({ label }) => label), styles.map(({ symbol }) => symbol)].map(
    (each) => new Set(each).size,
  );
  expect(distinctCounts).toEqual([styles.length, styles.length]);
});

test.each([
  [{ activity: 'generating' }, 'generating'],
  [{ activity: 'tool' }, 'running tool'],
  [{ activity: 'tool_failed' }, 'tool failed'],
  [{ activity: 'approval', state: 'blocked', kind: 'permission' }, 'approval'],
  [{ activity: 'generating', stale: true }, 'disconnected'],
  [{ alive: false, state: 'error', exit_code: 139 }, 'disconnected'],
  [{ alive: false, state: 'error', exit_code: 1 }, 'error'],
  [{ alive: false, state: 'error', exit_code: 129, message: 'killed' }, 'killed'],
  [{ state: 'unknown', prelude: 'setup' }, 'setting up'],
])('%j is labeled %s', (fields, label) => {
  expect(getPaneStyle({ alive: true, state: 'working', ...fields } as PaneSummary).label).toBe(label);
});
