import { FleetError } from '#protocol/errors';
import type { Board } from '../../board/board.ts';
import { getRunSessionId } from '../../board/lock-clients.ts';
import { type Call, defineMethod } from '../../rpc/method.ts';
import { type BoardMethodServices, findCallingPane, getSenderHostId } from './board-caller.ts';

/** Notifies the holder if the owner breaks a lock. Resolves when `signal` aborts. */
async function reportLockLoss(
  { emit }: Call<'lock.hold'>,
  board: Board,
  sessionId: string,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const lockRequests = board.lockClients.listRequests(sessionId);
    const rejection = lockRequests.map((lockRequest) => board.lockClients.findLock(lockRequest)?.refusal).find(Boolean);
    if (rejection || lockRequests.length === 0) {
      void emit({ lost: rejection?.message ?? 'the daemon has no record of the lock' });
      break;
    }
    await board.state.waitForChange(signal);
  }
  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve));
}

export const lockHoldMethod = defineMethod({
  name: 'lock.hold',
  permission: 'identified',
  async handle(call, services: BoardMethodServices) {
    const { params, emit } = call;
    const { board } = services;
    if (getSenderHostId(call) !== undefined) {
      throw new FleetError(
        'usage',
        "a lock must be requested through the daemon on the holder's host",
        'Run `fleet lock` on that host.',
      );
    }
    const pane = findCallingPane(call, services);
    // A token is valid only for the pane that generated it.
    const toSessionId = (token: string): string => `${pane?.spec.id ?? 'owner'}-${token}`;
    const sessionId = toSessionId(params.token);
    const within = [...params.within.map(toSessionId), ...(pane?.spec.locks?.length ? [getRunSessionId(pane)] : [])];
    const hostRequests = params.isHeld ? [] : board.lockClients.groupResourcesByHost(params.resources, params);

    if (pane) board.lockClients.livenessFifos.assertBelowLimit(sessionId, toSessionId(''));

    const released = new AbortController();
    const signal = AbortSignal.any([call.signal, released.signal]);
    const ready = new Promise((resolve) => {
      signal.addEventListener('abort', resolve);
      call.stream.onMessage((message) => (message === 'ready' ? resolve(message) : released.abort()));
    });
    const detach = board.lockClients.attach(sessionId);
    try {
      void emit({ lifeline: board.lockClients.livenessFifos.create(sessionId) });
      await ready;
      if (!params.isHeld) {
        let lastReason: string | undefined;
        const onWait = (waiting: string): void =>
          void (waiting === lastReason || emit({ waiting: (lastReason = waiting) }));
        const { program, waits } = params;
        const held = await board.lockClients.acquire(
          { hold: sessionId, by: board.state.createActor(pane), within, program, waits, wants: hostRequests },
          { signal, onWait },
        );
        void emit({ held });
      }
      await reportLockLoss(call, board, sessionId, signal);
    } catch (error) {
      if (!signal.aborted) board.lockClients.release(sessionId);
      if (!signal.aborted) throw error;
    } finally {
      detach();
    }
    if (released.signal.aborted) board.lockClients.release(sessionId);
    return {};
  },
});
