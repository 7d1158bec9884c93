import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { parseTcpTable, readTcpSockets } from './tcp-table.ts';

const HEADER = '  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n';

test('a row gives its endpoints, owner and inode, and an IPv4-mapped address equals its IPv4 address', () => {
  const addresses = fc.constantFrom(
    ['0100007F', '127.0.0.1'],
    ['0000000000000000FFFF00000201A8C0', '192.168.1.2'],
    ['00000000000000000000000001000000', undefined],
  );
  const sockets = fc.record({ port: fc.nat(65_535), isListening: fc.boolean(), uid: fc.nat(), inode: fc.nat() });
  fc.assert(
    fc.property(addresses, sockets, ([words, address], { port, ...socket }) => {
      const local = `${words}:${port.toString(16).toUpperCase().padStart(4, '0')}`;
      const state = socket.isListening ? '0A' : '01';
      const owner = `${String(socket.uid).padStart(5)}        0 ${socket.inode}`;
      const row = `   0: ${local} ${words}:0050 ${state} 00000000:00000000 00:00000000 00000000 ${owner} 1 0 100\n`;
      expect(parseTcpTable(HEADER + row)).toEqual([
        { local: { address, port }, remote: { address, port: 80 }, ...socket },
      ]);
    }),
    { seed: 1 },
  );
});

test.runIf(process.platform === 'linux')('the kernel’s table has a listening socket of this process', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const local = { address: '127.0.0.1', port: (server.address() as AddressInfo).port };
  await expect
    .poll(readTcpSockets)
    .toContainEqual(expect.objectContaining({ local, isListening: true, uid: process.getuid!() }));
});
