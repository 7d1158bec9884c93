import koffi from 'koffi';

export const libc = koffi.load(null);

/** Looks up the symbol at the first call, so that one platform's functions can be declared on the other. */
export function bindLibcFunction(prototype: string): (...args: unknown[]) => number {
  let bound: ((...args: unknown[]) => number) | undefined;
  return (...args) => (bound ??= libc.func(prototype))(...args);
}

const getsockopt = bindLibcFunction('int getsockopt(int fd, int level, int name, void *value, void *length)');

/** Returns the option's value as 32-bit words, or undefined if getsockopt(2) fails. */
export function readSocketOption(fd: number, level: number, name: number): Uint32Array | undefined {
  const value = new Uint32Array(32);
  return getsockopt(fd, level, name, value, Uint32Array.of(value.byteLength)) === 0 ? value : undefined;
}
