import { toPaneParams } from '#client/pane-params';
import { FleetError } from '#protocol/errors';
import { defineCommand } from '../../command-line/command.ts';
import { resolvePanes } from '../../command-line/pane-batch.ts';
import { parseCount } from '../../input/arguments.ts';
import { formatSanitizedLines, printNotice } from '../../output/print.ts';

const parsePort = (text: string, label: string): number => parseCount(text, label, { max: 65_535 });

export const forwardCommand = defineCommand<{ localPort?: number }>({
  usage: 'forward <pane> [port]',
  summary: 'forward a remote pane’s port to a local loopback port, until the pane exits',
  options: [
    {
      flags: '--local-port <port>',
      help: 'the local port (default: the same number, or any free port if that is in use)',
      parse: parsePort,
    },
  ],
  examples: [
    'fleet forward new-header/codex    # forwards the port that the pane listens on',
    'fleet forward build:web 5173 --local-port 8080',
  ],
  async run(invocation) {
    const { args, options, daemon, print, suggest } = invocation;
    const remotePort = args[1] === undefined ? undefined : parsePort(args[1], 'the port');
    const requestedPort = options.localPort;
    const panes = await resolvePanes(invocation, args.slice(0, 1));
    const [pane] = panes;
    if (!pane || panes.length > 1) {
      const hint = `Name one of ${panes.map(({ address }) => address).join(', ')}.`;
      throw new FleetError('ambiguous', `${args[0]} is a whole fan`, hint);
    }
    const { host, name, address } = pane;
    const { port, isHere, loopbackId } = await daemon.call('forward.port', { ...toPaneParams(pane), port: remotePort });

    const needsTunnel = !isHere || (requestedPort ?? port) !== port;
    const { startForwarding } = await import('../../forwarding/forwarding.ts');
    const localPort = needsTunnel ? await startForwarding(daemon, { host, port, loopbackId }, requestedPort) : port;
    const url = `http://localhost:${localPort}`;
    await print({ host, name, address, port, local_port: localPort, url }, () =>
      formatSanitizedLines(
        needsTunnel ? `${url} forwards to port ${port} of ${address}` : `${address} is on this host: ${url}`,
      ),
    );
    if (!needsTunnel) return;
    suggest('Ctrl-C ends the forwarding. The pane keeps running.');
    await daemon.call('wait', { ...toPaneParams(pane), until: ['exit'] });
    printNotice(`${address} has ended`);
  },
});
