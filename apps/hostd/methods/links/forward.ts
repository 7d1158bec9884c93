import { addAbortListener, once } from 'node:events';
import { getErrno, FleetError } from '#protocol/errors';
import { METHODS } from '#protocol/methods';
import { connectToLoopback, pipeToStream, type TunnelMessage, writeToSocket } from '#protocol/tunnel';
import { parsePeerMessage } from '../../links/peer-call.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import { defineMethod } from '../../rpc/method.ts';

export const forwardMethod = defineMethod({
  name: 'forward',
  permission: 'owner',
  locate: routeToHost,
  async handle({ params: { port }, stream, signal }) {
    const socket = connectToLoopback(port);
    addAbortListener(signal, () => socket.destroy());
    pipeToStream(socket, stream);
    stream.onMessage((message) =>
      writeToSocket(socket, parsePeerMessage(METHODS.forward.accepts, message) as TunnelMessage),
    );
    await once(socket, 'close').catch((error: unknown) => {
      const hint = 'Check that the server is running, and listens on localhost or on all addresses.';
      if (getErrno(error) === 'ECONNREFUSED')
        throw new FleetError('not_running', `nothing listens on port ${port}`, hint);
      throw new FleetError('disconnected', `the connection to port ${port} failed (${getErrno(error)})`, hint);
    });
    return {};
  },
});
