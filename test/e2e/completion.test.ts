import { expect, test } from 'vitest';
import { TestHost } from '../support/test-host.ts';
import { Tmux } from '../support/tmux.ts';

async function setUpTwoHosts() {
  const laptop = new TestHost();
  laptop.createRepository();
  laptop.configureScriptAgents({ alpha: 'fleet report blocked --message "which one?"; cat', beta: 'cat' });
  await laptop.linkHost('build');
  await laptop.runOrThrow('fan', 'mend parser', '--agents', 'alpha,beta');
  await laptop.startPane('server', 'cat', '--host', 'build');
  const { items } = await laptop.waitForInbox((inbox) => inbox.items.length > 0);
  return { laptop, item: items[0]!.id };
}

test('commands, options and current names are completed in the positions that accept them', async () => {
  const { laptop, item } = await setUpTwoHosts();
  const listCompletions = async (line: string) =>
    (await laptop.runOrThrow('complete', '--', ...line.split(' ')))
      .split('\n')
      .flatMap((row) => row.split('\t')[0] || []);
  const expected = {
    att: ['attach'],
    'help att': ['attach'],
    hoo: [],
    'daemon st': ['status', 'stop'],
    'attach --re': ['--read-only'],
    'attach ': ['mend-parser/alpha', 'mend-parser/beta', 'build:server'],
    'attach se': ['server'],
    '--host build attach ': ['server'],
    'attach --host=b': ['--host=build'],
    'peek --lines 5 build:': ['build:server'],
    'peek server ': [],
    'compare ': ['mend-parser'],
    'diff mend-parser/alpha mend-parser/b': ['mend-parser/beta'],
    'kill server mend': ['mend-parser/alpha', 'mend-parser/beta', 'mend-parser'],
    'answer ': [item],
    [`answer ${item} a`]: ['approve'],
    'fan x --agents claude,al': ['claude,alpha'],
    'run --cwd ': ['FOLDERS'],
    'run -- ls ': ['FILES'],
  };
  for (const [line, words] of Object.entries(expected)) {
    expect([line, (await listCompletions(line)).sort()]).toEqual([line, words.sort()]);
  }
});

test('completion does not start the daemon', async () => {
  const host = new TestHost();
  expect(await host.runOrThrow('complete', '--', 'attach', '')).toBe('');
  expect(await host.getDaemonStatus()).toMatchObject({ running: false });
});

test('Tab completes in real bash, zsh and fish', async () => {
  const { laptop } = await setUpTwoHosts();
  laptop.writeFile('home/my project/subdirectory/file', '');
  const setupCommands = {
    bash: 'eval "$(fleet completion bash)"; echo ready-$((1+1))',
    zsh: `exec zsh -f -c 'echo "autoload -U compinit; compinit -u; eval \\"\\$(fleet completion zsh)\\"; echo ready-2" > ~/.zshrc; exec zsh'`,
    fish: `exec fish --no-config --private -C 'fleet completion fish | source; set -g fish_autosuggestion_enabled 0; echo ready-(math 1+1)'`,
  };
  for (const setupCommand of Object.values(setupCommands)) {
    const terminal = await Tmux.open(laptop);
    await terminal.enterLine(setupCommand);
    await terminal.waitForScreen(/^ready-2$/m);
    for (const [typed, completed] of [
      ['fleet attac', 'fleet attach'],
      ['fleet peek build:s', 'fleet peek build:server'],
      ['fleet diff mend-parser/al', 'fleet diff mend-parser/alpha'],
      ['fleet run --cwd subd', 'fleet run --cwd subdirectory/'],
    ] as const) {
      await terminal.runCommand('send-keys', '-l', typed);
      await terminal.pressKeys('Tab');
      await expect.poll(() => terminal.captureScreen()).toContain(completed);
      await terminal.pressKeys('C-u');
    }
  }
});
