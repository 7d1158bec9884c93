import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { constants } from 'node:os';
import { FleetError } from '#protocol/errors';
import { PROGRAMS } from '#protocol/paths';
import { formatLines, writeStdout } from '../output/print.ts';
import { createStyler } from '../output/style.ts';
import { wrapText } from '../output/wrap.ts';
import { createDemoEnvironment, type DemoEnvironment, populateEnvironment } from './environment.ts';
import { ADD_TEST_FILE, TEST_FILE } from './sample.ts';

const FAN = 'fix-flaky-test';

interface Step {
  caption: string;
  commands: string[];
}

const START_STEPS: Step[] = [
  { caption: 'A sample repository has a race, so its test is flaky.', commands: ['sh repeat-test.sh'] },
  {
    caption: 'Link to a second host. A real one is `fleet host add build`, over ssh; this one is another daemon here.',
    commands: ['fleet host add build --via "as-build sh -c"'],
  },
  {
    caption: 'Give one prompt to four agents, each in its own worktree, one of them on the second host.',
    commands: [
      'fleet fan "fix flaky test" --agents scripted-asker,scripted-deleter,scripted-hoper,scripted-fixer@build',
    ],
  },
  {
    caption: 'One inbox shows who needs you, on both hosts.',
    commands: [`fleet wait ${FAN} --timeout 60s > /dev/null`, 'fleet inbox'],
  },
];

const WEB_STEP: Step = {
  caption: 'The web app shows the same inbox. One agent is waiting for your approval.',
  commands: ['fleet web --port 0'],
};

const TERMINAL_STEPS: Step[] = [
  {
    caption: 'One is asking permission. You could `fleet attach` to it, or answer from here by the id of its item.',
    commands: [
      `fleet peek ${FAN}/scripted-asker`,
      `fleet answer "$(fleet inbox | awk '/blocked/ { print $1 }')" approve`,
      `fleet wait ${FAN} --until done --timeout 60s`,
    ],
  },
  {
    caption: 'All four say "Fixed". Run the test on the base and on each attempt, until it shows which really did.',
    commands: [`fleet verify ${FAN} -- node ${TEST_FILE}`],
  },
  {
    caption: 'One never failed only because it deleted the assertion.',
    commands: [`fleet diff ${FAN}/scripted-deleter`],
  },
  {
    caption: 'Read the two real fixes against each other, across the hosts, and keep one.',
    commands: [
      `fleet diff ${FAN}/scripted-fixer ${FAN}/scripted-asker`,
      `fleet keep ${FAN}/scripted-asker`,
      'sh repeat-test.sh',
    ],
  },
  {
    caption: 'Queue two dependent tasks. The first fails its check once, and fleet sends the error back to its agent.',
    commands: [
      `fleet task add "Implement add()" --id add --agent scripted-builder --hosts build --check "node ${ADD_TEST_FILE}" --retries 1`,
      'fleet task add "Document add()" --id docs --agent scripted-writer --after add --wait',
    ],
  },
  {
    caption: 'Your branch moves. Rebase the work, and send a review comment.',
    commands: [
      'git commit --quiet --all --message "Fix the race"',
      'fleet update docs',
      'fleet comment add docs/scripted-writer README.md:1 "add an example"',
      'fleet comment send docs',
      'fleet wait docs --until exit --timeout 60s',
    ],
  },
  {
    caption: 'Keep the last task, which brings both. `fleet pr` would open a pull request instead.',
    commands: ['fleet keep docs/scripted-writer --commits', 'git log --oneline'],
  },
];

async function runShellCommand(command: string, { repository, laptop }: DemoEnvironment): Promise<void> {
  await writeStdout(formatLines(createStyler(process.stdout)('bold', `$ ${command}`)));
  const shell = spawn('/bin/sh', ['-c', command], {
    cwd: repository,
    env: laptop,
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const [code] = (await once(shell, 'exit')) as [number | null];
  if (code !== 0) throw new FleetError('internal', `the demo stopped: \`${command}\` failed`, 'Its error is above.');
}

/** Stops `laptop` first, so that its link cannot restart the other daemon. */
function removeEnvironment({ root, laptop, build }: DemoEnvironment): void {
  for (const env of [laptop, build]) {
    spawnSync(process.execPath, [PROGRAMS.cli, 'daemon', 'stop', '--kill-panes'], { env, stdio: 'ignore' });
  }
  rmSync(root, { recursive: true, force: true, maxRetries: 3 });
}

export async function runTour({ isWeb }: { isWeb: boolean }): Promise<void> {
  const formatComment = (text: string): string =>
    createStyler(process.stdout)('cyan', `# ${wrapText(text, process.stdout, 2).replaceAll('\n ', '\n#')}`);
  const environment = createDemoEnvironment();
  process.once('exit', () => removeEnvironment(environment));
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, () => process.exit(128 + constants.signals[signal]));
  }
  populateEnvironment(environment);
  await writeStdout(
    formatLines(
      formatComment(
        'The agents in this demo are scripted: no model is called. The commands and their output are real.',
      ),
    ),
  );
  for (const { caption, commands } of [...START_STEPS, ...(isWeb ? [WEB_STEP] : TERMINAL_STEPS)]) {
    await writeStdout(formatLines('', formatComment(caption)));
    for (const command of commands) await runShellCommand(command, environment);
  }
  if (isWeb) {
    await writeStdout(formatLines('', formatComment('Press Ctrl-C to end the demo, and to remove all that it made.')));
    // Signal handlers alone do not keep the process running.
    await new Promise(() => setInterval(() => {}, 60_000));
  }
  const next = 'fleet fan "your task" --agents claude,codex';
  await writeStdout(
    formatLines('', formatComment(`The demo now removes all that it made. In a repository of yours, try \`${next}\`.`)),
  );
}
