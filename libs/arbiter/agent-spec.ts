import { FleetError } from '#protocol/errors';
import { MAX_ATTEMPTS } from '#protocol/limits';
import { findFreeName, isName, toSlug } from './names.ts';

export interface AgentSpec {
  agent: string;
  /** The attempt's name within the fan: that of the agent and its model, with a numeric suffix if it repeats. */
  name: string;
  model?: string;
  /** The host that the attempt must run on. */
  pin?: string;
}

/** The count may come before or after the host. A model may contain `:`, as in `ollama/qwen3:8b`. */
const ENTRY_PATTERN = /^([^:@\s=]+)(?:=([^@\s]+?))?(?::([1-9]\d*))?(?:@([^:@\s]+)(?::([1-9]\d*))?)?$/;
const AGENTS_HINT = 'Write it like `--agents claude,codex` or `--agents claude=opus:2,codex@build`.';

/** The model becomes an argument of the agent, which must not take it for a flag. */
function validateModel(model: string | undefined): void {
  if (model === undefined || /^[\p{L}\p{N}][^\s\p{Cc}]{0,255}$/u.test(model)) return;
  throw new FleetError('usage', `"${model}" is not the name of a model`, 'Write it as the agent’s --model takes it.');
}

/** Parses the value of `--agents`. `defaultModel` applies to each entry that names none. */
export function parseAgentSpecs(text: string, defaultModel?: string): AgentSpec[] {
  const groups = text.split(',').map((entry) => {
    const [, agent, model, countBeforeHost, pin, countAfterHost] = ENTRY_PATTERN.exec(entry.trim()) ?? [];
    if (!agent || (countBeforeHost && countAfterHost)) {
      throw new FleetError('usage', `"${entry}" in --agents is not AGENT[=MODEL][:COUNT][@HOST]`, AGENTS_HINT);
    }
    validateModel(model ?? defaultModel);
    const slug = model && toSlug(model.split('/').at(-1) ?? '', 'model');
    const nameWithModel = slug && (slug.startsWith(`${agent}-`) ? slug : `${agent}-${slug}`);
    const stem = nameWithModel && isName(nameWithModel) ? nameWithModel : agent;
    return { agent, stem, model: model ?? defaultModel, pin, count: Number(countBeforeHost ?? countAfterHost ?? 1) };
  });
  const total = groups.reduce((sum, { count }) => sum + count, 0);
  if (total > MAX_ATTEMPTS) {
    const message = `a fan takes at most ${MAX_ATTEMPTS} agents, and this one has ${total}`;
    throw new FleetError('usage', message, 'Use fewer agents, or start a second fan.');
  }
  const specs: AgentSpec[] = [];
  for (const { agent, stem, model, pin } of groups.flatMap((group) => Array<typeof group>(group.count).fill(group))) {
    specs.push({ agent, model, pin, name: findFreeName(stem, (name) => specs.some((other) => other.name === name)) });
  }
  return specs;
}

/** Parses the value of `--hosts`. */
export function parseHosts(text: string): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (!names.includes('')) return names;
  throw new FleetError('usage', `"${text}" in --hosts lacks a name`, 'Write it like `--hosts local,build`.');
}
