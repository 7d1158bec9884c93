import { readFile } from 'node:fs/promises';
import { expect, onTestFinished } from 'vitest';
import { shellQuote } from '#protocol/text';
import { TestHost } from '../support/test-host.ts';
import { listPids, killSimultaneously, readProcFile } from '../support/processes.ts';
import { installRealAgents, startTestModel } from '../support/real-agents.ts';
import { Tmux } from '../support/tmux.ts';
import { compareWithPeer, defineBenchmark, range } from './statistics.ts';
import { readCpuMs, sum } from './processes.ts';
import { createFifos, startFleetAndTmux, type Multiplexer } from './tools.ts';

const AGENTS = { claude: 'claude SLOW', codex: 'codex "go SLOW"', gemini: 'gemini -i SLOW' };

/** Finds processes by their HOME: `script` outlives its terminal, and Codex detaches its servers. */
const findProcesses = ({ home }: TestHost) =>
  listPids().filter((pid) => readProcFile(pid, 'environ').split('\0').includes(`HOME=${home}`));

async function killProcesses(host: TestHost): Promise<void> {
  await killSimultaneously(...findProcesses(host));
  expect(findProcesses(host)).toEqual([]);
}

/**
 * Records each real agent while it starts and streams a mock model response for 10 s. Returns the replay command per
 * agent.
 */
async function recordAgents(): Promise<Record<string, string>> {
  const recorder = new TestHost();
  onTestFinished(() => killProcesses(recorder));
  installRealAgents(recorder, await startTestModel(), [recorder.createRepository()]);
  const replayCommands: Record<string, string> = {};
  for (const [agent, command] of Object.entries(AGENTS)) {
    const files = `-O ${shellQuote(`${recorder.root}/${agent}.out`)} -T ${shellQuote(`${recorder.root}/${agent}.times`)}`;
    const terminal = await Tmux.open(recorder);
    await terminal.enterLine(`script -qf ${files} -c ${shellQuote(command)}`);
    await terminal.waitForScreen('turn complete.');
    await terminal.close();
    await killProcesses(recorder);
    replayCommands[agent] = `scriptreplay ${files}`;
  }
  return replayCommands;
}

defineBenchmark('the agents’ own output', async () => {
  const replayCommands = await recordAgents();
  const { host, fleet, tmux } = await startFleetAndTmux();
  const pipes = await createFifos(host, ...range(8).map((n) => `played${n}`));
  const getAgentName = (n: number) => Object.keys(AGENTS)[n % 3]!;
  // Each replay script has the agent's name, so that fleet applies that agent's screen rules.
  for (const [agent, play] of Object.entries(replayCommands)) {
    host.writeFile(
      `bin/${agent}`,
      `#!/bin/sh\nstty -echo; sleep 3; ${play}; echo > ~/played$N; exec sleep 600\n`,
      0o755,
    );
  }
  const play = (tool: Multiplexer, start: (n: number) => Promise<unknown>) => async () => {
    for (const n of range(8)) await start(n);
    const pids = await tool.listPids();
    const before = sum(pids.map(readCpuMs));
    for (const pipe of pipes) await readFile(pipe);
    const cpuTimeMs = sum(pids.map(readCpuMs)) - before;
    for (const n of range(8)) await tool.removePane(`p${n}`);
    return cpuTimeMs;
  };
  await compareWithPeer(
    'CPU time, recorded agents in 8 panes',
    { rounds: 3, unit: 'ms', peer: 'tmux' },
    play(fleet, (n) =>
      host.exec(['fleet', 'run', '--name', `p${n}`, '--agent', getAgentName(n), 'go on'], { env: { N: `${n}` } }),
    ),
    play(tmux, (n) => tmux.startPane(`p${n}`, `N=${n} ${getAgentName(n)}`)),
  );
});
