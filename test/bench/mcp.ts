import { createInterface } from 'node:readline';
import type { TestHost } from '../support/test-host.ts';
import { measureElapsedMs } from './statistics.ts';

/** Starts `fleet mcp`. Returns a function that calls a tool and returns the elapsed time in ms. */
export async function startMcpServer(host: TestHost): Promise<(name: string, args?: object) => Promise<number>> {
  const server = host.spawn(['fleet', 'mcp']);
  const responses = createInterface(server.stdout)[Symbol.asyncIterator]();
  const sendRequest = async (method: string, params: object) => {
    server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`);
    const { value } = await responses.next();
    if (/"error"|"isError":true/.test(value.slice(0, 200) + value.slice(-200))) throw new Error(value);
  };
  const clientInfo = { name: 'bench', version: '1' };
  await sendRequest('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo });
  return (name, args = {}) => measureElapsedMs(() => sendRequest('tools/call', { name, arguments: args }));
}
