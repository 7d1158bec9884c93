import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { BoardDocument } from '#protocol/board-document';
import { getStatePath } from '../../support/files.ts';
import type { TestHost } from '../../support/test-host.ts';

export const listAddresses = (entries: { address: string }[]) => entries.map(({ address }) => address);

export const getBoardDirectory = (host: TestHost) => getStatePath(host, 'board');

export const readStatusFile = (host: TestHost): BoardDocument =>
  JSON.parse(readFileSync(join(getBoardDirectory(host), 'status.json'), 'utf8'));

export const runBoardGit = (host: TestHost, ...args: string[]) =>
  execFileSync('git', args, { cwd: getBoardDirectory(host), env: host.env, encoding: 'utf8' });
