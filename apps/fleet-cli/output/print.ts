import { getErrno, EXIT, type FleetError } from '#protocol/errors';
import { sanitizeLine, formatJson } from '#protocol/text';
import { clearProgress } from './progress.ts';
import { createStyler } from './style.ts';
import { wrapText } from './wrap.ts';

/** Resolves once `output` is written. Exits with code 0 on EPIPE, for example when `head` closes the pipe. */
export function writeStdout(output: string | Buffer): Promise<void> {
  clearProgress();
  if (process.stdout.listenerCount('error') === 0) process.stdout.on('error', () => {});
  return new Promise((resolve, reject) => {
    process.stdout.write(output, (error) => {
      if (!error || output.length === 0) resolve();
      else if (getErrno(error) === 'EPIPE') process.exit(EXIT.done);
      else reject(error);
    });
  });
}

export function formatLines(...texts: (string | false | undefined)[]): string {
  return texts.map((text) => (typeof text === 'string' ? `${text}\n` : '')).join('');
}

/** Like `formatLines`, for text that may come from a pane or another host. */
export const formatSanitizedLines = (...texts: (string | false | undefined)[]): string =>
  formatLines(...texts.map((text) => text && sanitizeLine(text)));

/** Ignores write errors: they cannot be reported, and must not change the exit code. */
export function writeStderr(text: string): void {
  clearProgress();
  if (process.stderr.listenerCount('error') === 0) process.stderr.on('error', () => {});
  process.stderr.write(text);
}

/** Prints a message for the user on stderr, where it does not affect scripts. */
export function printNotice(text: string): void {
  writeStderr(formatLines(createStyler(process.stderr)('dim', wrapText(sanitizeLine(text), process.stderr))));
}

export function printError(error: FleetError, { json }: { json: boolean }): void {
  if (json) return writeStderr(formatLines(formatJson({ error: error.toBody() })));
  const label = 'fleet:';
  const [cause = '', hint] = [`${label} ${error.message}`, error.hint].map((text) =>
    wrapText(sanitizeLine(text), process.stderr),
  );
  writeStderr(formatLines(createStyler(process.stderr)('red', label) + cause.slice(label.length), hint));
}
