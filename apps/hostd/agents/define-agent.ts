import type { Environment } from '#protocol/environment';
import type { Agent } from './agent.ts';
import { looksLikeCommand } from './prompt-text.ts';

/** The environment variables that an agent sets for its tools. */
export interface ToolVariables {
  /** Set only if the caller is one of the agent's tools. */
  marker: string;
  /** Names that a pane must never inherit. */
  always?: RegExp;
  /** Names that a user may also set, and that the agent overrides for its tools. */
  inTools?: RegExp;
  /** Like `inTools`, but matched by value, so that a tool's own `PAGER=less fleet …` is kept. */
  overrides: Environment;
}

export function findToolVariables(env: Environment, { marker, always, inTools, overrides }: ToolVariables): string[] {
  const isSetForTools = (name: string): boolean =>
    name === marker || overrides[name] === env[name] || !!inTools?.test(name);
  return Object.keys(env).filter((name) => always?.test(name) || (marker in env && isSetForTools(name)));
}

type AgentDefinition = Pick<Agent, 'name' | 'install' | 'start'> & Partial<Agent> & { toolVariables?: ToolVariables };

/**
 * Without `resume`, the agent starts a new conversation. Without `readScreen`, its status comes only from its reports,
 * hooks and exit.
 */
export function defineAgent({ toolVariables, ...definition }: AgentDefinition): Agent {
  return {
    findLeakedVariables: (env) => (toolVariables ? findToolVariables(env, toolVariables) : []),
    isCommand: looksLikeCommand,
    resume: async () => undefined,
    readScreen: () => undefined,
    ...definition,
  };
}
