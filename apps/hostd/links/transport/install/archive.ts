import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';

export interface ReleaseFile {
  /** Relative to the release directory. */
  path: string;
  mode: number;
  content: Buffer;
}

/** The installer prints one acknowledgement byte each time it has read this many bytes. */
export const BYTES_PER_ACK = 16 * 1024;
export const LENGTH_BYTES = 4;

// The remote host may lack tar. The format is a length, then gzip of a JSON index line and the file contents.

export async function packArchive(files: ReleaseFile[]): Promise<Buffer> {
  const index = files.map(({ path, mode, content }) => ({ path, mode, size: content.length }));
  const parts = [Buffer.from(`${JSON.stringify(index)}\n`), ...files.map(({ content }) => content)];
  const body = await promisify(gzip)(Buffer.concat(parts));
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(body.length);
  return Buffer.concat([length, body]);
}

/** Throws if gzip's checksum does not match. */
export function unpackArchive(archive: Buffer): ReleaseFile[] {
  const body = gunzipSync(archive.subarray(LENGTH_BYTES));
  let offset = body.indexOf('\n') + 1;
  const index = JSON.parse(body.toString('utf8', 0, offset)) as { path: string; mode: number; size: number }[];
  return index.map(({ path, mode, size }) => ({ path, mode, content: body.subarray(offset, (offset += size)) }));
}
