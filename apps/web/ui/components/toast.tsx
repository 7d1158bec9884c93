import { CircleAlert, CircleCheck, X } from 'lucide-react';
import { type ReactNode, useRef, useState } from 'react';
import { FleetError } from '#protocol/errors';
import { createStore } from '../connection/store.ts';
import { IconButton } from './button.tsx';
import { ErrorText } from './feedback.tsx';

const CONFIRMATION_MS = 4000;

const toastStore = createStore<{ content: string | FleetError } | undefined>(undefined);

/** Shows a confirmation for a few seconds, or an error until it is dismissed or replaced. */
export function showToast(content: string | FleetError): void {
  const toast = { content };
  toastStore.set(toast);
  if (typeof content === 'string')
    setTimeout(() => toastStore.get() === toast && toastStore.set(undefined), CONFIRMATION_MS);
}

export function ToastRegion(): ReactNode {
  const content = toastStore.useValue()?.content;
  return (
    <div className="toast-region" aria-live="polite">
      {typeof content === 'string' && (
        <div className="toast" data-tone="good">
          <CircleCheck />
          <p>{content}</p>
        </div>
      )}
      {content instanceof FleetError && (
        <div className="toast" data-tone="bad" role="alert">
          <CircleAlert />
          <ErrorText error={content} />
          <IconButton icon={X} label="Close message" onClick={() => toastStore.set(undefined)} />
        </div>
      )}
    </div>
  );
}

export interface Action {
  /** Runs `operation`, unless an earlier one is still pending. A failure is shown as a toast. */
  run: (operation: () => Promise<unknown>) => void;
  isPending: boolean;
}

/** Guards the controls that share it against a double tap. */
export function useAction(): Action {
  const [isPending, setIsPending] = useState(false);
  // State changes only with the next render, which may follow a second tap.
  const isRunning = useRef(false);
  const run = (operation: () => Promise<unknown>): void => {
    if (isRunning.current) return;
    isRunning.current = true;
    setIsPending(true);
    void operation()
      .catch((error: unknown) => showToast(FleetError.from(error)))
      .finally(() => setIsPending((isRunning.current = false)));
  };
  return { run, isPending };
}
