import { formatSuggestion } from '#arbiter/suggestions';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { MAX_PROMPT_BYTES } from '#protocol/limits';
import type { Origin } from '#protocol/methods';
import type { PaneSpec, Program } from '../storage/pane-spec.ts';
import type { Settings } from '../settings/schema.ts';
import type { SettingsFile } from '../settings/settings-file.ts';
import { findProgram } from '../system/find-program.ts';
import { acpProtocol, createAcpState } from './acp.ts';
import type { Agent, ConversationEvidence, HeadlessLaunch, Launch } from './agent.ts';
import { BUILT_IN_AGENTS, findBuiltInAgent } from './catalog.ts';
import type { HeadlessProtocol } from './headless-protocol.ts';

export interface Prompt {
  text: string;
  /** Pass `text` unchanged, even if the agent interprets it as a command. */
  raw: boolean;
}

/** Ensures that the agent sends `text` to its model and does not execute it. */
export function escapePrompt(agent: Agent, { text, raw }: Prompt): string {
  return !raw && agent.isCommand(text) ? `Task: ${text}` : text;
}

export function checkPromptSize(text: string): void {
  const bytes = Buffer.byteLength(text);
  if (bytes <= MAX_PROMPT_BYTES) return;
  const message = `the text is ${bytes} bytes long, and the limit is ${MAX_PROMPT_BYTES}`;
  throw new FleetError('too_large', message, 'Put it in a file, and name the file in the prompt.');
}

export function requireProgram(name: string, { cwd, env }: Origin, hint: string): string {
  const path = findProgram(name, cwd, env.PATH);
  if (path) return path;
  const problem = name.includes('/') ? 'is not an executable file' : 'is not installed, or not on the PATH';
  throw new FleetError('not_found', `${name} ${problem}`, hint);
}

export function checkPrompt(text: string): void {
  if (text.trim() === '') throw new FleetError('usage', 'the prompt is empty', 'Describe the task for the agent.');
  checkPromptSize(text);
}

function listKnownAgents({ agents }: Settings): string[] {
  return [...new Set([...BUILT_IN_AGENTS.map(({ name }) => name), ...Object.keys(agents)])];
}

/** Returns the built-in and configured agents whose programs are installed on this host. */
export function listInstalledAgents(settings: SettingsFile, origin: Origin): string[] {
  return listKnownAgents(settings.read()).filter((name) => !findLaunchError(name, settings, origin));
}

export function findLaunchError(
  name: string,
  settings: SettingsFile,
  origin: Origin,
  headless = false,
): FleetError | undefined {
  try {
    const program = resolveAgentProgram(name, { text: name, raw: true }, settings, origin);
    if (headless) requireHeadlessProtocol(program);
    return undefined;
  } catch (error) {
    return FleetError.from(error);
  }
}

/** Returns the program that runs the agent `name` on `prompt`. Throws if it cannot run on this host. */
export function resolveAgentProgram(name: string, prompt: Prompt, settings: SettingsFile, origin: Origin): Program {
  checkPrompt(prompt.text);
  const { agents } = settings.read();
  const configured = Object.hasOwn(agents, name) ? agents[name] : undefined;

  if (configured?.command) {
    const [program = '', ...args] = configured.command;
    const path = requireProgram(program, origin, `Install it, or correct agents.${name} in ${settings.path}.`);
    const command = [path, ...args.map((arg) => arg.split('{prompt}').join(prompt.text))];
    return { type: 'command', agent: name, command, prompt: prompt.text, protocol: configured.protocol };
  }

  const agent = findBuiltInAgent(configured?.extends ?? name);
  if (!agent) {
    const known = listKnownAgents(settings.read());
    const hint = `${formatSuggestion(name, known)}The agents are ${known.join(', ')}. Add others in ${settings.path}.`;
    throw new FleetError('usage', `unknown agent "${name}"`, hint);
  }
  requireProgram(agent.name, origin, `Install it with \`${agent.install}\`.`);
  return {
    type: 'built-in',
    agent: name,
    base: agent.name,
    args: configured?.args ?? [],
    prompt: escapePrompt(agent, prompt),
    homes: Object.fromEntries(
      Object.entries(origin.env).filter(([key]) => key === 'HOME' || agent.homeVariables?.includes(key)),
    ),
  };
}

export function createModelError(agent: string): FleetError {
  const message = `${agent} has its own command, so fleet cannot choose its model`;
  return new FleetError('usage', message, 'Name the model in its command in config.toml.');
}

export function requireHeadlessProtocol(program: Program): HeadlessProtocol {
  const protocol =
    program.type === 'built-in' ? findBuiltInAgent(program.base)?.headless : program.protocol && acpProtocol;
  if (protocol) return protocol as HeadlessProtocol;
  const names = BUILT_IN_AGENTS.flatMap(({ name, headless }) => (headless ? name : [])).join(', ');
  const hint = `Omit --headless. It is for ${names}, and for an agent with \`protocol = "acp"\` in config.toml.`;
  throw new FleetError('usage', `${program.agent ?? 'a command'} cannot run headless`, hint);
}

export function requireTui(program: Program): void {
  if (program.type === 'command' && program.protocol)
    throw new FleetError('usage', `${program.agent} is an ACP agent, which always runs headless`, 'Omit --tui.');
}

/** The start of a headless run. */
export type HeadlessStart = Pick<HeadlessLaunch, 'state' | 'isTrusted'> & { firstPrompt?: string };

export interface Invocation {
  headless?: HeadlessStart;
  command: string[];
  env: Environment;
  /** Whether it continues an earlier conversation, and therefore starts without a prompt. */
  continuesConversation: boolean;
  resumed?: Launch['resumed'];
}

/** Returns the command for a pane's first run or, with `resume`, for a later one. */
export async function buildInvocation(
  spec: PaneSpec,
  env: Environment,
  options: { resume: boolean; fleetCommand: string; evidence?: ConversationEvidence },
): Promise<Invocation> {
  const { program, cwd, worktree, conversation } = spec;
  const { fleetCommand, evidence } = options;
  if (program.type === 'command') {
    const { command, protocol, prompt } = program;
    if (!protocol) return { command, env, continuesConversation: false };
    const sessionId = options.resume ? evidence?.id : undefined;
    const state = createAcpState({ cwd, env, fleetCommand }, sessionId);
    // fleet cannot read this agent's trust decisions. The user's entry in config.toml allows its start.
    const headless = { state, isTrusted: true, firstPrompt: sessionId === undefined ? prompt : undefined };
    return { command, env, headless, continuesConversation: sessionId !== undefined };
  }
  const agent = findBuiltInAgent(program.base);
  if (!agent) throw new FleetError('not_found', `this fleet has no agent ${program.base}`, 'Upgrade fleet.');
  const request = { cwd, env, worktree, conversation, args: program.args, fleetCommand, evidence };
  if (spec.headless && agent.headless) {
    const resume = options.resume ? { startedAt: spec.createdAt, prompt: program.prompt } : undefined;
    const {
      args,
      env: addedEnv,
      state,
      isTrusted,
      continuesConversation,
      resumed,
    } = await agent.headless.launch(request, resume);
    const headless = { state, isTrusted, firstPrompt: continuesConversation ? undefined : program.prompt };
    return { command: [agent.name, ...args], env: { ...env, ...addedEnv }, headless, continuesConversation, resumed };
  }
  const resumed = options.resume ? await agent.resume(request, spec.createdAt, program.prompt) : undefined;
  const launch: Launch = resumed ?? (await agent.start(request, program.prompt));
  return {
    command: [...(launch.wrapper ?? []), agent.name, ...launch.args],
    env: { ...env, ...launch.env },
    continuesConversation: resumed !== undefined,
    resumed: resumed?.resumed,
  };
}
