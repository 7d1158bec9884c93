import { useRef, useState } from 'react';
import { describeQueueReason } from '#arbiter/delivery';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { PaneSummary } from '#protocol/methods/inbox';
import { showToast } from '../../components/toast.tsx';
import { useConnection } from '../../connection/session.ts';
import { createStore } from '../../connection/store.ts';

const pendingStore = createStore<readonly string[]>([]);

interface PaneAction {
  /** Runs `operation`, unless this action is pending. A failure is shown as a toast. */
  run: (operation: () => Promise<unknown>) => void;
  isPending: boolean;
  /** Also true while the pane is unreachable. */
  isDisabled: boolean;
}

/** Unlike `useAction`, the action `name` stays pending if the user leaves the pane and returns. */
export function usePaneAction(pane: PaneSummary, name: string): PaneAction {
  const key = `${pane.id} ${name}`;
  const isPending = pendingStore.useValue().includes(key);
  const isLive = useConnection().status === 'live';
  const run = (operation: () => Promise<unknown>): void => {
    if (pendingStore.get().includes(key)) return;
    pendingStore.set([...pendingStore.get(), key]);
    void operation()
      .catch((error: unknown) => showToast(FleetError.from(error)))
      .finally(() => pendingStore.set(pendingStore.get().filter((each) => each !== key)));
  };
  return { run, isPending, isDisabled: isPending || !isLive || pane.stale };
}

/** Reports a text that the agent has not received yet. */
export function reportDelivery({ delivery, reason }: Result<'send'>): void {
  if (delivery === 'queued') showToast(`Queued: ${describeQueueReason(reason).replaceAll('`', '')}`);
  if (delivery === 'unconfirmed') showToast('Typed, but no turn has started. Check the terminal.');
}

export interface Selection {
  value: string | undefined;
  select: (value: string) => void;
}

/**
 * Shows a selection at once, and rolls it back with the reason if `apply` fails. `apply` resolves with the value that
 * took effect, which is shown until `reported` changes. Of several selections during one call, only the last is applied.
 */
export function useSelection(reported: string | undefined, apply: (value: string) => Promise<string>): Selection {
  const [pending, setPending] = useState<string>();
  const [applied, setApplied] = useState<{ value?: string; reported?: string }>({ reported });
  if (applied.reported !== reported) setApplied({ reported });
  const requested = useRef<string>(undefined);
  const applyRequested = async (): Promise<void> => {
    let value: string | undefined;
    while (value !== requested.current) {
      value = requested.current!;
      await apply(value).then(
        (result) => setApplied((last) => ({ ...last, value: result })),
        (error: unknown) => showToast(FleetError.from(error)),
      );
    }
    setPending((requested.current = undefined));
  };
  const select = (value: string): void => {
    const isApplying = requested.current !== undefined;
    setPending((requested.current = value));
    if (!isApplying) void applyRequested();
  };
  return { value: pending ?? applied.value ?? reported, select };
}
