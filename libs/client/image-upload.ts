import { formatBytes } from '#protocol/bytes';
import { FleetError } from '#protocol/errors';
import { MAX_FRAME_BYTES, MAX_IMAGE_BYTES } from '#protocol/limits';
import type { DaemonClient } from './daemon-client.ts';
import type { PaneParams } from './pane-params.ts';

const PART_BYTES = MAX_FRAME_BYTES / 2;
/** The first bytes of each format that the agents' models accept, by file extension. */
const SIGNATURES = { png: /^\x89PNG/, jpg: /^\xff\xd8\xff/, gif: /^GIF8/, webp: /^RIFF[^]{4}WEBP/ };

export type ImageFile = Pick<Blob, 'size' | 'arrayBuffer'> & { name: string };

/** Stores `file` on the host of `pane`, and returns its path there. */
export async function uploadImage(daemon: DaemonClient, pane: PaneParams, file: ImageFile): Promise<string> {
  if (file.size > MAX_IMAGE_BYTES) {
    const message = `${file.name} has ${formatBytes(file.size)}, and the limit is ${formatBytes(MAX_IMAGE_BYTES)}`;
    throw new FleetError('too_large', message, 'Use a smaller image.');
  }
  const bytes = new Uint8Array(await file.arrayBuffer());
  const header = String.fromCharCode(...bytes.subarray(0, 12));
  const extension = Object.entries(SIGNATURES).find(([, signature]) => signature.test(header))?.[0];
  if (!extension) throw new FleetError('usage', `${file.name} is not an image`, 'Use a PNG, JPEG, GIF or WebP file.');
  const name = `${crypto.getRandomValues(new BigUint64Array(1))[0]!.toString(16)}.${extension}`;
  let path = '';
  for (let offset = 0; offset < bytes.length; offset += PART_BYTES) {
    // Any Uint8Array arrives as a Buffer.
    const part = bytes.subarray(offset, offset + PART_BYTES) as Buffer<ArrayBuffer>;
    ({ path } = await daemon.call('image.write', { ...pane, name, offset, part }));
  }
  return path;
}

/** A line never begins with a path, which an agent would take for a slash command. */
export function appendImagePaths(text: string, paths: readonly string[]): string {
  return [text, ...paths.map((path) => `Attached image: ${path}`)].filter(Boolean).join('\n');
}
