import { defineCommand } from '../../command-line/command.ts';
import { parseChoice } from '../../input/arguments.ts';
import { formatLines, writeStdout } from '../../output/print.ts';

export const completionCommand = defineCommand({
  usage: 'completion <shell>',
  summary: 'print the completion script for bash, zsh or fish',
  examples: [
    `echo 'eval "$(fleet completion bash)"' >> ~/.bashrc`,
    'fleet completion zsh > "${fpath[1]}/_fleet"',
    'fleet completion fish > ~/.config/fish/completions/fleet.fish',
  ],
  hostUnsupportedHint: 'The same script completes the names on every host.',
  async run({ args: [name = ''], print }) {
    const shell = parseChoice(name, ['bash', 'zsh', 'fish'], 'shell that fleet can complete in');
    const { SCRIPTS } = await import('../../completion/scripts.ts');
    await print({ shell, script: SCRIPTS[shell] }, ({ script }) => script);
  },
});

export const completeCommand = defineCommand({
  usage: 'complete [words...]',
  summary: 'list the completions for these words; called by the completion scripts',
  isHidden: true,
  async run({ args, daemon, groups }) {
    await writeStdout(
      formatLines(...(await (await import('../../completion/complete.ts')).listCompletions(groups, args, daemon))),
    );
  },
});
