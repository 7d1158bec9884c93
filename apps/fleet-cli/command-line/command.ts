import { FleetError } from '#protocol/errors';
import type { LocalDaemonClient } from '../daemon/local-client.ts';

export interface Invocation<Options> {
  args: string[];
  /** The suffix of `args` that follows `--`. Undefined if there is no `--`. */
  afterDashes: string[] | undefined;
  options: Options;
  host: string | undefined;
  json: boolean;
  daemon: LocalDaemonClient;
  /** All command groups of the program. */
  groups: CommandGroup[];
  /** Prints `document` as JSON with --json, and otherwise the text that `describe` returns. */
  print: <Document>(document: Document, describe: (document: Document) => string | Promise<string>) => Promise<void>;
  /** Prints a suggestion for the next command, only if stdout is a terminal. */
  suggest: (text: string | false | undefined) => void;
}

export interface OptionSpec {
  /** In commander's notation. */
  flags: string;
  help: string;
  required?: true;
  repeatable?: true;
  /** Converts the argument text to the option's value. Throws a usage error. */
  parse?: (text: string, flag: string) => unknown;
}

/** Declares one command: its arguments, help text and handler. */
export interface CommandSpec<Options = never> {
  /** The command name and arguments, such as `host add <name> [destination]`. */
  usage: string;
  summary: string;
  options?: OptionSpec[];
  examples?: string[];
  /** Shown after one second, until the command prints output. */
  progressText?: string;
  /** If set, `--host` is rejected with this hint. */
  hostUnsupportedHint?: string;
  /** Hides a command that only programs call from the help. */
  isHidden?: true;
  /** Resolves with the exit code; undefined means 0. */
  run(invocation: Invocation<Options>): Promise<number | void>;
}

/** One section of the help. */
export interface CommandGroup {
  heading: string;
  commands: CommandSpec[];
  /** The summary of each first word, such as `host`, that several commands share. */
  parents?: Record<string, string>;
}

export function defineCommand<Options = object>(spec: CommandSpec<Options>): CommandSpec<Options> {
  return spec;
}

/** Implements a `--timeout` option. Never settles if `timeoutMs` is undefined. */
export function rejectAfterTimeout(
  timeoutMs: number | undefined,
  getMessage: () => string,
  hint: string,
): Promise<never> {
  return new Promise((_resolve, reject) => {
    if (timeoutMs !== undefined) setTimeout(() => reject(new FleetError('timeout', getMessage(), hint)), timeoutMs);
  });
}
