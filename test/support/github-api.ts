import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import type { TestHost } from './test-host.ts';

const REMOTE_URL = 'http://github.localhost/acme/app.git';
const TOKEN = 'dummy-token';

interface PullRequest {
  number: number;
  html_url: string;
  title: string;
  body: string;
  head: string;
  base: string;
  draft: boolean;
}

/**
 * Gives the repository of `host` the remote `origin`, which is a bare repository, and serves the pull requests of
 * GitHub's REST API on loopback. For the host github.localhost, gh uses plain HTTP, here through `HTTP_PROXY`.
 */
export async function startGitHubApi(host: TestHost): Promise<{ barePath: string; pullRequests: PullRequest[] }> {
  const pullRequests: PullRequest[] = [];
  const handleRequest = (method: string, url: URL, body: string): unknown => {
    const route = `${method} ${url.pathname.replace('/repos/acme/app', '')}`;
    if (route === 'GET /pulls') return pullRequests.filter(({ head }) => head === url.searchParams.get('head'));
    const existing = pullRequests.find(({ number }) => route === `PATCH /pulls/${number}`);
    if (existing) return Object.assign(existing, JSON.parse(body));
    if (route !== 'POST /pulls') return undefined;
    const number = pullRequests.length + 1;
    pullRequests.push({ ...JSON.parse(body), number, html_url: `http://github.localhost/acme/app/pull/${number}` });
    return pullRequests.at(-1);
  };
  const respond = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const isAuthorized = request.headers.authorization === `token ${TOKEN}`;
    const result = isAuthorized && handleRequest(request.method!, new URL(request.url!), await text(request));
    response.writeHead(result ? 200 : 404, { 'content-type': 'application/json' });
    response.end(JSON.stringify(result || { message: 'Not Found' }));
  };
  const server = createServer((request, response) => void respond(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  host.env.HTTP_PROXY = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  host.env.GH_TOKEN = TOKEN;

  const barePath = join(host.root, 'remote.git');
  host.runGit('clone', '--bare', '.', barePath);
  host.runGit('config', `url.${barePath}.insteadOf`, REMOTE_URL);
  host.runGit('remote', 'add', 'origin', REMOTE_URL);
  host.runGit('fetch', 'origin');
  host.runGit('branch', '--set-upstream-to', 'origin/main');
  return { barePath, pullRequests };
}
