import { text } from 'node:stream/consumers';
import { type ProcessContext, startLocalProgram } from '../local-program.ts';

export interface ToolResult {
  failure: string | undefined;
  stdout: string;
  stderr: string;
}

/** Runs an OpenSSH program to completion. */
export async function runOpenSsh(
  file: 'ssh' | 'ssh-keygen',
  args: string[],
  context: ProcessContext,
): Promise<ToolResult> {
  const hint = 'Install the OpenSSH client, and check that it is on the PATH.';
  const program = await startLocalProgram({ name: file, hint, file, args }, context);
  program.stdin.destroy();
  const [failure, stdout, stderr] = await Promise.all([program.exited, text(program.stdout), text(program.stderr)]);
  return { failure, stdout, stderr };
}
