import { readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { extname, join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { FleetError } from '#protocol/errors';

const UI_DIRECTORY = join(import.meta.dirname, 'web');
/** A file of the build. Every other path is a route of the app. */
const FILE_PATH = /^\/(assets\/)?\w[\w.-]*\.\w+$/;
const CONTENT_TYPES: Record<string, string> = {
  '.css': 'text/css; charset=utf-8',
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.png': 'image/png',
  '.svg': 'image/svg+xml',
  '.webmanifest': 'application/manifest+json',
  '.woff2': 'font/woff2',
};
const COMPRESSIBLE = /\.(css|html|js|svg)$/;

/** The compressed files whose names contain a hash of their content. */
const compressedAssets = new Map<string, Promise<Buffer>>();

/** Serves the prebuilt app, which contains no data of the user. */
export async function serveStaticFile(path: string, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const file = FILE_PATH.test(path) ? path : '/index.html';
  let content: Buffer = await readFile(join(UI_DIRECTORY, file)).catch(() => {
    throw new FleetError('not_found', 'there is no such file', 'Reload the page.');
  });
  const isAsset = file.startsWith('/assets/');
  if (COMPRESSIBLE.test(file) && request.headers['accept-encoding']?.includes('gzip')) {
    const compressing = compressedAssets.get(file) ?? promisify(gzip)(content);
    if (isAsset) compressedAssets.set(file, compressing);
    content = await compressing;
    response.setHeader('content-encoding', 'gzip');
  }
  response.writeHead(200, {
    'cache-control': isAsset ? 'max-age=31536000, immutable' : 'no-cache',
    'content-length': content.length,
    'content-type': CONTENT_TYPES[extname(file)] ?? 'application/octet-stream',
    vary: 'accept-encoding',
  });
  response.end(content);
}
