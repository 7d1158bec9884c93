import { hostname } from 'node:os';
import { expect, test, vi } from 'vitest';
import { getPerHostDirectory } from './network-filesystem.ts';

const TYPE_BY_DIRECTORY = vi.hoisted(() => ({
  '/': 0xef53,
  '/nfs': 0x6969,
  '/nfs/local': 0xef53,
  '/cifs': 0xff534d42 | 0,
}));

vi.mock('node:fs', () => ({
  existsSync: (path) => path in TYPE_BY_DIRECTORY,
  statfsSync: (path) => ({ type: TYPE_BY_DIRECTORY[path] }),
}));

test.each([
  ['/home/me/fleet', '/home/me/fleet'],
  ['/nfs/me/fleet', `/nfs/me/fleet/on-${hostname()}`],
  ['/nfs/local/fleet', '/nfs/local/fleet'],
  ['/cifs', `/cifs/on-${hostname()}`],
])('the per-host directory of %s', (directory, expected) => {
  expect(getPerHostDirectory(directory)).toBe(expected);
});
