import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { onTestFinished } from 'vitest';
import { PROGRAMS } from '#protocol/paths';
import { DIST } from '../../../test/support/test-host.ts';
import { dial, type DialResult, type DialOptions, type Route } from './dial.ts';
import { LINK_MARKER } from './transport/marker.ts';

// The code under test is not bundled, but must find the bundled programs.
PROGRAMS.hostd = join(DIST, 'fleet-hostd.cjs');

export interface FakeHost {
  dir: string;
  /** Contains `fleet-hostd` and `node`. */
  bin: string;
  env: { HOME: string; PATH: string; SHELL: string };
}

/** Creates a home directory and a `fleet-hostd` that prints the marker, then runs the shell command `afterMarker`. */
export function createFakeHost(afterMarker = 'exec cat'): FakeHost {
  const root = mkdtempSync(join(tmpdir(), 'fleet-dial-'));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const dir = join(root, 'my home');
  const bin = join(dir, 'bin');
  mkdirSync(bin, { recursive: true });
  symlinkSync(process.execPath, join(bin, 'node'));
  const script = `#!/bin/sh\n[ "$*" = link ] || exit 9\nprintf '${LINK_MARKER}'\n${afterMarker}\n`;
  writeFileSync(join(bin, 'fleet-hostd'), script, { mode: 0o755 });
  return { dir, bin, env: { HOME: dir, PATH: `${bin}:${process.env.PATH}`, SHELL: '/bin/sh' } };
}

export type TestDialOptions = Omit<DialOptions, 'signal' | 'fallbackKnownHosts'>;

/** Dials `route`, and closes the link when the test finishes. */
export async function dialInTest(route: Route, options: TestDialOptions): Promise<Duplex & Omit<DialResult, 'stream'>> {
  const controller = new AbortController();
  onTestFinished(() => controller.abort());
  const fallbackKnownHosts = join(options.env.HOME ?? '', 'spare 100% known hosts');
  const { stream, ...dialResult } = await dial(route, { ...options, fallbackKnownHosts, signal: controller.signal });
  return Object.assign(stream, dialResult);
}

export async function sendAndReceive(link: Duplex | Promise<Duplex>, text: string): Promise<string> {
  const stream = await link;
  stream.write(text);
  return String(await once(stream, 'data'));
}
