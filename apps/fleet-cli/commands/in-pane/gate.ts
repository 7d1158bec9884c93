import { once } from 'node:events';
import { EXIT } from '#protocol/errors';
import { defineCommand } from '../../command-line/command.ts';
import { printNotice } from '../../output/print.ts';

/** Returns a description of the failure, or undefined on success. */
async function runSetup(subject: string, command: string, cwd: string): Promise<string | undefined> {
  const { spawn } = await import('node:child_process');
  printNotice(`$ ${command}`);
  const child = spawn('/bin/sh', ['-c', command], { cwd, stdio: 'inherit' });
  const [code, signal] = (await once(child, 'exit')) as [number | null, string | null];
  if (code === 0) return undefined;
  return `${subject} ${signal ? `was ended by ${signal}` : `exited with code ${code}`}`;
}

export const gateCommand = defineCommand({
  usage: 'gate',
  summary: 'wait until this pane may start its program, then run its setup; called by fleet',
  isHidden: true,
  async run({ daemon }) {
    const { setup } = await daemon.call('gate.wait', {}, (reason) => printNotice(reason));
    if (!setup) return EXIT.done;
    const { hooks = [], command, cwd } = setup;
    // As with `git worktree add`, the worktree is usable even if a hook fails.
    let hookFailure: string | undefined;
    for (const hook of hooks) hookFailure = (await runSetup('the post-checkout hook', hook, cwd)) ?? hookFailure;
    const failure = command === undefined ? undefined : await runSetup('the set-up command', command, cwd);
    await daemon.call('gate.leave', { failure, hookFailure });
    return failure ? EXIT.failed : EXIT.done;
  },
});
