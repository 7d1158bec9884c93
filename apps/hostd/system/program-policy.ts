// How this process runs programs that a confined pane may have created or changed. There is one policy per process,
// because every child process is subject to it. The daemon sets it at start-up.
import type { Environment } from '#protocol/environment';
import type { Origin } from '#protocol/methods';
import { findProgram } from './find-program.ts';

export interface UntrustedCommand {
  command: string[];
  /** The environment to spawn `command` with. */
  env: Environment;
  /** The environment that the wrapped program starts with. */
  innerEnv: Environment;
}

export interface ProgramPolicy {
  /** The environment for a program that must run outside confinement, such as git or ssh. */
  restrictEnvironment(env: Environment): Environment;
  /** Confines a program that panes can change or configure, such as a login shell or an agent. */
  confineCommand(command: string[], origin: Origin & { writable?: string }): Promise<UntrustedCommand>;
  /** The first program of that name on `searchPath` that no pane can have written. */
  findTrustedProgram(name: string, searchPath: string): string | undefined;
  /** The PATH that the user gave, for the restricted PATH of this process. Any other is returned unchanged. */
  getUserPath(searchPath: string): string;
}

export const programPolicy: ProgramPolicy = {
  restrictEnvironment: (env) => env,
  confineCommand: async (command, { env }) => ({ command, env, innerEnv: env }),
  findTrustedProgram: (name, searchPath) => findProgram(name, '/', searchPath),
  getUserPath: (searchPath) => searchPath,
};
