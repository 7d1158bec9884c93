import { MAX_LOGIN_OUTPUT_BYTES } from './limits.ts';

export type ScanResult = { state: 'waiting' } | { state: 'overflow' } | { state: 'found'; rest: Buffer };

/** Searches login output for `marker`. Call the result with each chunk until its state is not `waiting`. */
export function createMarkerScanner(marker: string): (chunk: Buffer) => ScanResult {
  let buffered = Buffer.alloc(0);
  let skippedBytes = 0;
  return (chunk) => {
    const window = Buffer.concat([buffered, chunk]);
    const markerAt = window.indexOf(marker);
    const skipLength = markerAt >= 0 ? markerAt : Math.max(0, window.length - marker.length + 1);
    skippedBytes += skipLength;
    if (skippedBytes > MAX_LOGIN_OUTPUT_BYTES) return { state: 'overflow' };
    if (markerAt >= 0) return { state: 'found', rest: window.subarray(markerAt + marker.length) };
    buffered = window.subarray(skipLength);
    return { state: 'waiting' };
  };
}
