import { execFile, type ExecFileException } from 'node:child_process';
import { promisify } from 'node:util';
import { z } from 'zod';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { toPublicUrl } from '#worktree/remotes';
import { programPolicy } from '../system/program-policy.ts';
import { replaceGeneratedSection } from './pull-request-description.ts';

const COMMAND_TIMEOUT_MS = 60_000;

export interface HostedRepository {
  host: string;
  /** `OWNER/NAME` */
  path: string;
  isSsh: boolean;
}

export interface PullRequestTarget {
  /** The repository that receives the pull request. */
  repository: HostedRepository;
  /** The owner of the repository that has `branch`. */
  headOwner: string;
  branch: string;
  /** Undefined for the repository's default branch. */
  base: string | undefined;
}

interface CommandContext {
  env: Environment;
  signal: AbortSignal;
}

/** Returns undefined unless `url` names a repository on a host, in the form `HOST/OWNER/NAME`. */
export function parseRepositoryUrl(url: string): HostedRepository | undefined {
  const pattern =
    /^(?:([\w+]+):\/\/(?:[^@/]+@)?([^/:]+)(?::\d+)?\/|(?:[^@/]+@)?([^/:]+):\/?)((?:[\w.-]+\/)+[\w.-]+?)(?:\.git)?\/?$/;
  const [, scheme = 'ssh', urlHost, scpHost = '', path] = pattern.exec(toPublicUrl(url) ?? '') ?? [];
  if (!path || path.split('/').includes('..')) return undefined;
  return { host: (urlHost ?? scpHost).toLowerCase(), path, isSsh: scheme.includes('ssh') };
}

/** Runs in `/`, because gh runs git in a repository, with that repository's live config. */
async function runProgram(command: string[], { env, signal }: CommandContext, input = ''): Promise<string> {
  const [program = '', ...args] = command;
  // The removed variables would add colors to the JSON output.
  const { CLICOLOR_FORCE: _color, GH_FORCE_TTY: _tty, ...variables } = programPolicy.restrictEnvironment(env);
  const options = { cwd: '/', env: { ...variables, GH_NO_UPDATE_NOTIFIER: '1' }, signal, timeout: COMMAND_TIMEOUT_MS };
  const running = promisify(execFile)(program, args, options);
  running.child.stdin?.on('error', () => {}).end(input);
  return (await running).stdout;
}

/** Parses the first of a remote's `urls` that names a hosted repository. An ssh alias is resolved to its host name. */
export async function findHostedRepository(
  urls: string[],
  context: CommandContext,
): Promise<HostedRepository | undefined> {
  const repository = urls.map(parseRepositoryUrl).find(Boolean);
  if (!repository?.isSsh) return repository;
  const config = await runProgram(['ssh', '-G', '--', repository.host], context).catch(() => '');
  const host = /^hostname (.+)$/m.exec(config)?.[1] ?? repository.host;
  return { ...repository, host: host === 'ssh.github.com' ? 'github.com' : host };
}

export function getCompareUrl({ repository, headOwner, branch, base }: PullRequestTarget): string {
  const encodeBranch = (name: string): string => name.split('/').map(encodeURIComponent).join('/');
  const head = `${repository.path.startsWith(`${headOwner}/`) ? '' : `${headOwner}:`}${encodeBranch(branch)}`;
  return `https://${repository.host}/${repository.path}/compare/${base ? `${encodeBranch(base)}...` : ''}${head}?expand=1`;
}

const pullRequestSchema = z.object({ number: z.int(), html_url: z.string(), body: z.string().nullable() });
const apiErrorSchema = z.object({ errors: z.array(z.object({ message: z.string() })) });

function createApiError(cause: ExecFileException): FleetError {
  const response: unknown = cause.stdout?.startsWith('{') ? JSON.parse(cause.stdout) : undefined;
  const details = apiErrorSchema.safeParse(response).data?.errors.map(({ message }) => message) ?? [];
  const reason = [cause.stderr?.trim() || 'it did not respond', ...details].join(': ');
  const hint = 'The branch is pushed. Fix the error that gh reports, then run the command again.';
  return new FleetError('unsupported', `the pull request was not updated: ${reason}`, hint);
}

/** Calls GitHub's REST API through the user's `gh`. */
export class GitHubClient {
  private constructor(
    private readonly program: string,
    private readonly target: PullRequestTarget,
    private readonly context: CommandContext,
  ) {}

  /** Returns the reason instead, if `gh` cannot be used. */
  static async open(target: PullRequestTarget, context: CommandContext): Promise<GitHubClient | string> {
    const { host } = target.repository;
    const program = programPolicy.findTrustedProgram('gh', context.env.PATH ?? '');
    if (!program) return 'gh is not installed, or `fleet doctor` reports that fleet does not trust it';
    return runProgram([program, 'auth', 'token', '--hostname', host], context).then(
      () => new GitHubClient(program, target, context),
      () => `gh is not logged in to ${host}`,
    );
  }

  /** Updates the open pull request of the branch, or creates one. An update changes the title only if `title` is set. */
  async publishPullRequest(content: {
    title: string | undefined;
    defaultTitle: string;
    body: string;
    isDraft: boolean;
  }): Promise<{ url: string; isCreated: boolean }> {
    const { title, defaultTitle, isDraft: draft } = content;
    const head = `${this.target.headOwner}:${this.target.branch}`;
    const query = `/pulls?state=open&head=${encodeURIComponent(head)}`;
    const [existing] = await this.callApi('GET', query, z.array(pullRequestSchema));
    if (existing) {
      const body = replaceGeneratedSection(existing.body ?? '', content.body);
      await this.callApi('PATCH', `/pulls/${existing.number}`, pullRequestSchema, { title, body });
      return { url: existing.html_url, isCreated: false };
    }
    const base =
      this.target.base ?? (await this.callApi('GET', '', z.object({ default_branch: z.string() }))).default_branch;
    const request = { title: title ?? defaultTitle, body: content.body, head, base, draft };
    return { url: (await this.callApi('POST', '/pulls', pullRequestSchema, request)).html_url, isCreated: true };
  }

  private async callApi<Response>(
    method: string,
    suffix: string,
    schema: z.ZodType<Response>,
    request?: object,
  ): Promise<Response> {
    const { host, path } = this.target.repository;
    const flags = ['--hostname', host, '--method', method, ...(request ? ['--input', '-'] : [])];
    const command = [this.program, 'api', ...flags, `repos/${path}${suffix}`];
    const output = await runProgram(command, this.context, request && JSON.stringify(request)).catch(
      (cause: ExecFileException) => Promise.reject(createApiError(cause)),
    );
    return schema.parse(JSON.parse(output));
  }
}
