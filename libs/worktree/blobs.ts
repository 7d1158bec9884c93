import type { Git } from './git.ts';
import { joinWithNewline } from './parse-output.ts';

/**
 * Returns the content of each of `names`, or undefined if it is not a blob or `acceptsSize` rejects it. `acceptsSize`
 * is called in the order of `names`.
 */
export async function readBlobs(
  git: Git,
  names: string[],
  acceptsSize: (bytes: number) => boolean,
): Promise<(Buffer | undefined)[]> {
  const catFile = async (mode: string, objectNames: string[]): Promise<Buffer> =>
    objectNames.length === 0
      ? Buffer.alloc(0)
      : git.run(['cat-file', '--buffer', mode], { input: joinWithNewline(objectNames) });
  const headers = (await catFile('--batch-check', names)).toString().split('\n');
  const blobs = names.map((_, index) => {
    const [, id, size] = /^(\w+) blob (\d+)$/.exec(headers[index] ?? '') ?? [];
    return id && acceptsSize(Number(size)) ? { id, size: Number(size) } : undefined;
  });
  const ids = blobs.flatMap((blob) => blob?.id ?? []);
  const output = await catFile('--batch', ids);
  let offset = 0;
  return blobs.map((blob) => {
    if (!blob) return undefined;
    const start = output.indexOf('\n', offset) + 1;
    offset = start + blob.size + 1;
    return output.subarray(start, start + blob.size);
  });
}
