import type { ReactNode } from 'react';
import { formatAge } from '#protocol/duration';
import { createStore } from '../connection/store.ts';

const clock = createStore(0);
setInterval(() => document.hidden || clock.set(Date.now()), 1000);

/** The time since `since`, such as `4m`, kept up to date. */
export function Age({ since }: { since: string }): ReactNode {
  clock.useValue();
  return <time dateTime={since}>{formatAge(since)}</time>;
}
