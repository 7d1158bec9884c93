// Snippets for the shell scripts that panes run.
import type { TestHost } from './test-host.ts';

/** Returns the lines that `seq from to` prints. */
export const getNumberLines = (from: number, to: number) =>
  Array.from({ length: to - from + 1 }, (_, n) => `${from + n}`);

/** Returns a shell command that prints an OSC 7501 status report. */
export const buildStatusCommand = (body: string) => `printf '\\e]7501;${body}\\e\\\\'`;

/**
 * `wait` is a shell command that blocks until `open` is called. Unlike `fleet send`, this works while no daemon runs.
 */
export function createBarrier(host: TestHost, name = 'barrier') {
  return {
    wait: `until [ -e "$HOME/${name}" ]; do sleep 0.05; done`,
    open: () => void host.writeFile(`home/${name}`, ''),
  };
}
