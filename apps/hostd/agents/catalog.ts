import type { Agent } from './agent.ts';
import { claude } from './claude.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';
import { opencode } from './opencode.ts';
import { pi } from './pi.ts';

export const BUILT_IN_AGENTS: readonly Agent[] = [claude, codex, gemini, opencode, pi];

export function findBuiltInAgent(name: string | undefined): Agent | undefined {
  return BUILT_IN_AGENTS.find((agent) => agent.name === name);
}

export function findAgentByApp(app: string | undefined): Agent | undefined {
  return app === undefined ? undefined : BUILT_IN_AGENTS.find((agent) => agent.app === app);
}
