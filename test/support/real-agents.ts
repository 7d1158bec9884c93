import { onTestFinished } from 'vitest';
import { type AgentRuntime, installAgents } from './agents.ts';
import type { TestHost } from './test-host.ts';
import { startMockModel } from './mock-model/mock-model.mjs';

export interface MockModel {
  url: string;
  /** Whether any request contained a string equal to `text`. */
  hasReceived(text: string): boolean;
  /** The bodies of the requests that declared tools. These are real turns, not title requests. */
  turns: unknown[];
  /** The number of all replies, including titles. */
  countReplies(): number;
}

function containsString(value: unknown, text: string): boolean {
  if (typeof value === 'string') return value.trim() === text;
  return (
    typeof value === 'object' && value !== null && Object.values(value).some((inner) => containsString(inner, text))
  );
}

export async function startTestModel(): Promise<MockModel> {
  const turns: unknown[] = [];
  let replyCount = 0;
  const { url, close } = await startMockModel({
    onRequest({ body, reply }: { body: { tools?: unknown[] }; reply?: object }) {
      if (reply) replyCount++;
      if (body.tools?.length) turns.push(body);
    },
  });
  onTestFinished(close);
  return { url, turns, countReplies: () => replyCount, hasReceived: (text) => containsString(turns, text) };
}

/** Installs the pinned agent CLIs on `host`, with the directories in `trust` marked as trusted. */
export function installRealAgents(host: TestHost, model: MockModel, trust: string[], runtime?: AgentRuntime): void {
  const { binDir, env } = installAgents({ home: host.home, modelUrl: model.url, trust, runtime });
  Object.assign(host.env, env, { PATH: `${binDir}:${host.env.PATH}` });
}
