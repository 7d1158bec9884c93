import type { Client } from 'ssh2';
import { FleetError } from '#protocol/errors';
import type { DialContext } from '../dial-context.ts';
import { describeExit, type Program } from '../program-stream.ts';
import { openSshConnection } from './connection.ts';
import { Ssh2UnsupportedError, describeCause, formatSshHint } from './failures.ts';
import { readSshSettings, type SshSettings, type SshTarget } from './settings.ts';
import { buildSshArgs, startWithAskpass } from './system-ssh.ts';

/** Runs the command with ssh2 if it supports everything that the host requires, and otherwise with the system ssh. */
export async function startOverSsh(
  target: SshTarget & { systemSshReason: string | undefined },
  command: string,
  context: DialContext,
): Promise<{ program: Program; systemSshReason?: string }> {
  const settings = await readSshSettings(target, context);
  // Like ssh, use an open master first: a new connection may need a proxy or a login that is no longer available.
  let systemSshReason =
    target.systemSshReason ?? settings.unsupportedDirective ?? (settings.controlSocket && 'an open ControlMaster');
  try {
    if (systemSshReason === undefined) return { program: await startOverSsh2(settings, command, context) };
  } catch (error) {
    if (!(error instanceof Ssh2UnsupportedError)) throw error;
    systemSshReason = error.message;
  }
  const args = [...(await buildSshArgs(settings, context)), command];
  const ssh = { name: `ssh to ${settings.destination}`, hint: formatSshHint(settings), file: 'ssh', args };
  return { program: await startWithAskpass(ssh, context), systemSshReason };
}

/** The channel requests of ssh2's protocol object, which has no public API. */
interface ChannelRequests {
  env(channelId: number, name: string, value: string, wantReply: boolean): void;
  exec(channelId: number, command: string, wantReply: boolean): void;
}

/**
 * Sends `variables` before each command without requesting replies, as OpenSSH does. ssh2's `env` option requests
 * replies, and closes the channel if the server's AcceptEnv rejects a variable.
 */
function sendVariablesBeforeExec(client: Client, variables: Record<string, string>): void {
  const { _protocol: protocol } = client as unknown as { _protocol: ChannelRequests };
  const sendExec = protocol.exec.bind(protocol);
  protocol.exec = (channelId, command, wantReply): void => {
    for (const [name, value] of Object.entries(variables)) protocol.env(channelId, name, value, false);
    sendExec(channelId, command, wantReply);
  };
}

/** Runs the command on the only exec channel of a new connection. */
async function startOverSsh2(settings: SshSettings, command: string, context: DialContext): Promise<Program> {
  const { client, closed } = await openSshConnection(settings, context);
  sendVariablesBeforeExec(client, settings.sentVariables);
  const name = `the session on ${settings.destination}`;
  const hint = formatSshHint(settings);

  return new Promise((resolve, reject) => {
    const rejectOpen = (error: Error): void =>
      reject(new FleetError('unreachable', `${name} could not be opened: ${describeCause(error)}`, hint));
    try {
      client.exec(command, (error, channel) => {
        if (error) return rejectOpen(error);
        const exited = new Promise<string | undefined>((resolveExit) => {
          channel.once('exit', (code: number | null, signal?: string) => resolveExit(describeExit(code, signal)));
          void closed.then((reason) => resolveExit(`was disconnected (${describeCause(reason)})`));
        });
        resolve({ name, hint, stdin: channel, stdout: channel, stderr: channel.stderr, exited });
      });
    } catch (error) {
      rejectOpen(error as Error);
    }
  });
}
