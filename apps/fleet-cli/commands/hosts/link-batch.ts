import { EXIT, FleetError } from '#protocol/errors';
import type { LinkDocument, DialDocument } from '#protocol/methods/hosts';
import type { Invocation } from '../../command-line/command.ts';
import { printError } from '../../output/print.ts';
import { dialFromTerminal, type DialOptions, resolveHostArgument } from './dial.ts';

interface LinkBatch {
  method: 'host.login' | 'host.upgrade';
  /** Selects the hosts if no host is named. */
  isSelected(host: LinkDocument): boolean;
  describe(host: DialDocument): string;
  emptyMessage: string;
}

/** Dials the named host, or else each selected host. A failure does not stop the remaining hosts. */
export async function runLinkBatch(invocation: Invocation<DialOptions>, batch: LinkBatch): Promise<number> {
  const { args, options, host, json, daemon, print } = invocation;
  const requestedName = resolveHostArgument(args[0], host);
  const listSelectedHosts = async (): Promise<LinkDocument[]> =>
    (await daemon.call('host.ls', {})).hosts.filter((each) => each.link !== 'local' && batch.isSelected(each));
  const names = requestedName === undefined ? (await listSelectedHosts()).map(({ name }) => name) : [requestedName];

  const hosts: DialDocument[] = [];
  let failure: FleetError | undefined;
  for (const name of names) {
    try {
      hosts.push(await dialFromTerminal(daemon, batch.method, { name }, options));
    } catch (error) {
      failure = FleetError.from(error);
      printError(failure, { json });
    }
  }
  if (failure && hosts.length === 0) return failure.exitCode;
  await print({ hosts }, () => hosts.map((each) => batch.describe(each)).join('') || `${batch.emptyMessage}\n`);
  return failure ? EXIT.partial : EXIT.done;
}
