import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hasLsofSocket } from './tcp-peer.ts';

const createEndpoint = (port: number) => ({ address: '127.0.0.1', port });

test('lsof output matches the client’s socket, and not the server’s side of the same connection', () => {
  const portPairs = fc.uniqueArray(fc.integer({ min: 1, max: 65_535 }), { minLength: 2, maxLength: 2 });
  const addresses = fc.constantFrom('127.0.0.1', '[::ffff:127.0.0.1]');
  fc.assert(
    fc.property(portPairs, addresses, ([clientPort, serverPort], address) => {
      const [client, server] = [createEndpoint(clientPort), createEndpoint(serverPort)];
      const ofServer = `p7\nf20\nn127.0.0.1:${serverPort}\nf21\nn127.0.0.1:${serverPort}->127.0.0.1:${clientPort}\n`;
      const ofClient = `p9\nf3\nn${address}:${clientPort}->${address}:${serverPort}\n`;
      expect(hasLsofSocket(ofServer, server)).toBe(true);
      expect(hasLsofSocket(ofServer, client, server)).toBe(false);
      expect(hasLsofSocket(ofServer + ofClient, client, server)).toBe(true);
    }),
    { seed: 1 },
  );
});
