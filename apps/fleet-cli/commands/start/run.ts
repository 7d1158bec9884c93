import { parseDuration } from '#protocol/duration';
import { FleetError } from '#protocol/errors';
import type { Params } from '#protocol/methods';
import { defineCommand, type OptionSpec } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { parseSize, readText } from '../../input/arguments.ts';
import { formatSanitizedLines } from '../../output/print.ts';

interface Options extends Pick<Params<'run'>, 'name' | 'cwd' | 'size' | 'raw' | 'after' | 'unconfined' | 'headless'> {
  agent?: string;
  grant?: string[];
  lock?: string[];
  heartbeat?: number;
}

export const RAW_OPTION: OptionSpec = {
  flags: '--raw',
  help: 'let the agent interpret the text as one of its commands, such as /compact or !ls',
};
export const SIZE_OPTION: OptionSpec = {
  flags: '--size <COLSxROWS>',
  help: 'the terminal size until a viewer attaches (default: 120x40)',
  parse: parseSize,
};

export const AFTER_OPTION: OptionSpec = {
  flags: '--after <task>',
  help: 'wait until this task or pane is done',
  repeatable: true,
};
export const HEARTBEAT_OPTION: OptionSpec = {
  flags: '--heartbeat <duration>',
  help: 'expect `fleet task beat` at this interval, and raise an alert after three missed heartbeats',
  parse: parseDuration,
};
export const UNCONFINED_OPTION: OptionSpec = {
  flags: '--unconfined',
  help: 'run without confinement, for work that needs sudo',
};
export const HEADLESS_OPTION: OptionSpec = {
  flags: '--headless',
  help: 'drive the agent through its protocol, without its TUI',
};

async function resolveProgram(args: string[], agent: string | undefined): Promise<Params<'run'>['program']> {
  if (agent !== undefined) return { agent, prompt: await readText(args.join(' ')) };
  if (args.length > 0) return { command: args };
  throw new FleetError('usage', 'there is nothing to run', 'Give `-- COMMAND…`, or `--agent AGENT PROMPT`.');
}

export const runCommand = defineCommand<Options>({
  usage: 'run [command...]',
  summary: 'start a command or an agent in a new pane, and print its address',
  options: [
    { flags: '--agent <agent>', help: 'start this agent; the argument is then its prompt, or - for stdin' },
    { flags: '--name <name>', help: 'the name of the pane (default: derived from the command or the prompt)' },
    { flags: '--cwd <directory>', help: 'the working directory; on another host, relative to the home directory' },
    {
      flags: '--grant <grant>',
      help: 'give the pane a grant: read:PATTERN, send:PATTERN, manage:PATTERN or spawn',
      repeatable: true,
    },
    { flags: '--lock <resource>', help: 'wait for this lock, and hold it while the pane runs', repeatable: true },
    AFTER_OPTION,
    HEARTBEAT_OPTION,
    HEADLESS_OPTION,
    UNCONFINED_OPTION,
    SIZE_OPTION,
    RAW_OPTION,
  ],
  examples: [
    'fleet run --name tests -- npm test -- --watch',
    'fleet run --host build --cwd src/app --agent claude "update the changelog"',
  ],
  progressText: 'starting',
  async run({ args, options, host, daemon, print, suggest }) {
    const { agent, grant: grants, lock: locks, heartbeat: heartbeatMs, ...requestOptions } = options;
    const program = await resolveProgram(args, agent);
    const params = { host, origin: getCallerOrigin(), program, grants, locks, heartbeatMs, ...requestOptions };
    const pane = await daemon.call('run', params);
    await print(pane, ({ address }) => formatSanitizedLines(address));
    suggest(`Attach with \`fleet attach ${pane.address}\`.`);
  },
});
