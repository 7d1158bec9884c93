import { join } from 'node:path';
import { defineCommand } from '../../command-line/command.ts';
import type * as Server from '../../mcp/server.ts';

export const mcpCommand = defineCommand({
  usage: 'mcp',
  summary: 'run an MCP server on stdio that gives an agent the board, tasks, locks and status reports',
  examples: ['gemini mcp add --scope user fleet fleet mcp'],
  async run({ host }) {
    const { createRequire } = await import('node:module');
    // A separate bundle, so that other commands do not load the MCP SDK.
    const bundle = join(import.meta.dirname, 'mcp.cjs');
    return (createRequire(bundle)(bundle) as typeof Server).serve(host);
  },
});
