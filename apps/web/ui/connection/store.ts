import { useSyncExternalStore } from 'react';

export interface Store<Value> {
  get: () => Value;
  set: (value: Value) => void;
  /** A hook that renders its component again after each `set`. */
  useValue: () => Value;
}

/** State outside of React's tree. Values must not be mutated. */
export function createStore<Value>(initialValue: Value): Store<Value> {
  let current = initialValue;
  const listeners = new Set<() => void>();
  const get = (): Value => current;
  const addListener = (listener: () => void): (() => void) => {
    listeners.add(listener);
    return () => listeners.delete(listener);
  };
  return {
    get,
    set(value) {
      current = value;
      for (const listener of listeners) listener();
    },
    useValue: () => useSyncExternalStore(addListener, get),
  };
}
