import type { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { z } from 'zod';
import type { DaemonClient } from '#client/daemon-client';
import { FleetError } from '#protocol/errors';

/** How long pending calls may take to complete after the agent has closed stdin. */
const DRAIN_TIMEOUT_MS = 2000;

interface Tool<Input extends z.ZodObject> {
  name: string;
  description: string;
  input: Input;
  isReadOnly?: true;
  run(input: z.output<Input>, signal: AbortSignal): Promise<unknown>;
}

const toTextContent = (document: unknown): CallToolResult['content'] => [
  { type: 'text', text: JSON.stringify(document) },
];

/** Registers MCP tools. Each returns the same JSON as the matching command, for results and for errors. */
export class ToolRegistry {
  private readonly pendingCalls = new Set<Promise<unknown>>();

  constructor(
    private readonly server: McpServer,
    readonly daemon: DaemonClient,
    readonly host: string | undefined,
  ) {}

  register<Input extends z.ZodObject>(tool: Tool<Input>): void {
    const { name, description, isReadOnly = false } = tool;
    const annotations = { readOnlyHint: isReadOnly, destructiveHint: false, openWorldHint: false };
    const inputSchema: z.ZodObject = tool.input;
    this.server.registerTool(name, { description, inputSchema, annotations }, (input, { signal }) => {
      const response = (async () => tool.run(input as z.output<Input>, signal))().then(
        (document): CallToolResult => ({ content: toTextContent(document) }),
        (error: unknown): CallToolResult => ({
          content: toTextContent({ error: FleetError.from(error).toBody() }),
          isError: true,
        }),
      );
      this.pendingCalls.add(response);
      return response.finally(() => this.pendingCalls.delete(response));
    });
  }

  async drain(): Promise<void> {
    await new Promise(setImmediate);
    await Promise.race([
      Promise.all(this.pendingCalls),
      new Promise((resolve) => setTimeout(resolve, DRAIN_TIMEOUT_MS)),
    ]);
    await new Promise(setImmediate);
  }
}
