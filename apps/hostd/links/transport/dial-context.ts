import type { FleetError } from '#protocol/errors';
import type { ProcessContext } from './local-program.ts';

/** Prompts the user at the terminal of the command that requested the dial. */
export interface Prompter {
  ask(question: { prompt: string; isSecret: boolean }): Promise<string>;
}

/** The state and callbacks of one dial, shared by the login steps. */
export interface DialContext extends ProcessContext {
  /** Undefined for an automatic reconnection, and for a command without a terminal. */
  prompter: Prompter | undefined;
  /** The `SHA256:` fingerprints of host keys to trust and record if their hosts have no known key. */
  acceptKeys: string[];
  /** Replaces a UserKnownHostsFile that stores nothing, such as /dev/null. */
  fallbackKnownHosts: string;
  /** Aborts when the dial has succeeded or failed. */
  settled: AbortSignal;
  onProgress: (text: string) => void;
  /** Shows output of the proxy or server, such as a sign-in URL, to the waiting user. */
  forwardOutput: (output: string | Buffer) => void;
  /** Aborts the dial and terminates its programs. */
  fail(reason: FleetError): void;
}
