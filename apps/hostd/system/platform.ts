import { execFile } from 'node:child_process';
import type { Socket } from 'node:net';
import { promisify } from 'node:util';
import { createDarwinPlatform, DARWIN_CALLS } from './darwin.ts';
import { linux } from './linux.ts';
import type { Platform, SocketPeer } from './platform-interface.ts';

export const platform: Platform = process.platform === 'darwin' ? createDarwinPlatform(DARWIN_CALLS) : linux;

/** Who connected to `socket`, according to the kernel. */
export function getSocketPeer(socket: Socket): SocketPeer {
  // Node has no public API for a socket's descriptor.
  return platform.readSocketPeer((socket as unknown as { _handle?: { fd: number } })._handle?.fd ?? -1);
}

/** Copies a file or a tree with its modes, times and links. Both paths are absolute, and `destination` must not exist. */
export async function copyTree(source: string, destination: string): Promise<void> {
  const [program, ...flags] = platform.copyCommand;
  await promisify(execFile)(program, [...flags, source, destination]);
}
