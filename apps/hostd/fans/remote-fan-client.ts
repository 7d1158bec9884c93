import { existsSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { basename, join } from 'node:path';
import PQueue from 'p-queue';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import type { Params, Result } from '#protocol/methods';
import type { LaunchOptions } from '#protocol/methods/fans';
import { FALSE_EXIT, FATAL_EXIT, Git } from '#worktree/git';
import { readPrivateIgnoreRules } from '#worktree/ignored';
import { listNetworkRemotes } from '#worktree/remotes';
import { readIdentityVariables } from '#worktree/repository';
import type { Link } from '../links/link.ts';
import { findAttemptPaneView, type HostLookup } from './attempt-host.ts';
import { sendCommit } from './commit-transfer.ts';
import type { Dependencies } from './dependencies.ts';
import type { Attempt, Fan } from './fan-store.ts';
import { FileSender } from './file-transfer.ts';
import { listSourceRepositories, TRANSFER_CONCURRENCY, type TransferPlan } from './transfer-plan.ts';

/** Timeout for the replication of the new panes, which uses another stream than the response. */
const PANE_VIEW_TIMEOUT_MS = 5000;

interface TransferContext {
  link: Link;
  env: Environment;
  signal: AbortSignal;
  onBytes: (count: number) => void;
}

/** `signal` aborts only the file transfer. After that the remote host acts, so its response is always awaited. */
async function callWithFiles<Name extends 'fan.receive' | 'fan.share'>(
  { link, signal, onBytes }: TransferContext,
  method: Name,
  params: Params<Name>,
  sendFiles: (sender: FileSender) => Promise<void>,
): Promise<Result<Name>> {
  const controller = new AbortController();
  const stop = (): void =>
    controller.abort(new FleetError('not_running', 'the command was interrupted', 'Run it again.'));
  if (signal.aborted) stop();
  signal.addEventListener('abort', stop);
  try {
    return await link.call(method, params, {
      signal: controller.signal,
      onOpen(stream) {
        const sender = new FileSender((chunk) => stream.send(chunk), controller.signal, onBytes);
        sendFiles(sender)
          .then(() => signal.removeEventListener('abort', stop))
          .then(() => sender.end())
          .catch((error: unknown) => controller.abort(error));
      },
    });
  } finally {
    signal.removeEventListener('abort', stop);
    controller.abort();
  }
}

/** Returns the user's branch that the base's label names, if its tip is the base's `head`. */
async function findBaseBranch({ repository, base }: Fan, env: Environment): Promise<Params<'fan.receive'>['branch']> {
  const args = ['show-ref', '--verify', '--hash', `refs/heads/${base.label}`];
  const tip = await Git.inStore(repository, env).queryText(args, [FALSE_EXIT, FATAL_EXIT]);
  return tip === base.head ? { name: base.label, tip } : undefined;
}

/** Updates the remote host's repository caches. This starts nothing, and needs no rollback. */
export async function sendBase(fan: Fan, transferPlans: TransferPlan[], transfer: TransferContext): Promise<void> {
  const { env } = transfer;
  const { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email } = await readIdentityVariables(fan.repository, env);
  const author = name && email ? { name, email } : undefined;
  const transfers = transferPlans.map((transferPlan) => async () => {
    const { source, commit, haves, shallow } = transferPlan;
    // Without these rules, a file that is ignored locally would count as a change on the remote host.
    const ignoreRules = await readPrivateIgnoreRules(source.store, env);
    const remotes = await listNetworkRemotes(source.store, env);
    const branch = source.pathPrefix === '' ? await findBaseBranch(fan, env) : undefined;
    const params = { cache: source.cache, commit, haves, shallow, ignoreRules, author, remotes, branch };
    await callWithFiles(transfer, 'fan.receive', params, (sender) =>
      sendCommit(sender, source.store, transferPlan, env),
    );
  });
  const queue = new PQueue({ concurrency: TRANSFER_CONCURRENCY });
  await queue.addAll(transfers).finally(() => queue.clear());
}

interface RemoteFanRequest {
  attempts: Attempt[];
  /** The fan's `copy` paths that this host may receive. */
  copy: string[];
  launch: LaunchOptions;
}

/** Starts attempts on a remote host, and resolves once their panes have been replicated. */
export async function startRemoteAttempts(
  dependencies: HostLookup & Dependencies<'identity'>,
  fan: Fan,
  request: RemoteFanRequest,
  transfer: TransferContext,
): Promise<Result<'fan.share'>> {
  const { id, name, prompt, base, check, checkFolder, setup, repository } = fan;
  const [{ cache }, ...submoduleSources] = listSourceRepositories(dependencies.identity.id, fan);
  const submodules = submoduleSources.map((each) => ({
    path: each.pathPrefix.slice(0, -1),
    cache: each.cache,
    head: each.head,
    commit: each.commit,
  }));
  const attempts = request.attempts.map((each) => ({
    name: each.name,
    agent: each.agent,
    model: each.model,
    branch: each.branch,
    directory: basename(each.worktree),
  }));
  const copy = request.copy.filter((path) => existsSync(join(repository.root, path)));
  const inherited = fan.inherited && { ...fan.inherited, sources: [] };
  const fanFields = { id, name, prompt, base, check, checkFolder, setup, inherited, retries: fan.retries };
  const location = { homeName: dependencies.identity.name, checkout: repository.root, prefix: repository.prefix };
  const params = { ...fanFields, ...location, cache, submodules, copy, attempts, launch: request.launch };
  const response = await callWithFiles(transfer, 'fan.share', params, async (sender) => {
    for (const path of copy) await sender.sendPath(await realpath(join(repository.root, path)), path);
  });

  // Otherwise a `fleet wait` directly after `fleet fan` would not find the panes.
  const isPaneMissing = (attempt: Attempt): boolean =>
    response.starts.some((start) => start.name === attempt.name && start.isLaunched) &&
    !findAttemptPaneView(dependencies, fan, attempt);
  const deadline = AbortSignal.timeout(PANE_VIEW_TIMEOUT_MS);
  while (request.attempts.some(isPaneMissing) && !deadline.aborted) await dependencies.registry.waitForChange(deadline);
  return response;
}
