import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';

test("a confined pane cannot change the user's startup files, unless its working directory is their dotfiles directory", async () => {
  const host = new TestHost();
  for (const name of [
    '.bashrc',
    '.ssh/config',
    '.ssh/authorized_keys',
    '.config/fish/conf.d/own.fish',
    'dotfiles/zshrc',
  ])
    host.writeFile(`home/${name}`, '');
  symlinkSync('dotfiles/zshrc', join(host.home, '.zshrc'));
  const changes = [
    'echo >> ~/.bashrc',
    'echo >> ~/.zshrc',
    'echo >> ~/.ssh/authorized_keys',
    'touch ~/.config/fish/conf.d/new.fish',
    'git config --global user.name Agent',
    'touch ~/new && mv ~/new ~/.bashrc',
    'rm ~/.ssh/config',
    'mv ~/.ssh ~/.ssh-old',
  ];
  const allowedCommands = [
    'cat ~/.bashrc',
    'git config user.name',
    'echo >> ~/.ssh/known_hosts',
    'touch ~/a && mv ~/a ~/.config/a',
  ];

  const confined = await ScriptedPane.start(host, 'confined');
  expect(await confined.getExitCodes(...changes)).not.toContain(0);
  expect(await confined.getExitCodes(...allowedCommands)).toEqual(allowedCommands.map(() => 0));
  const dotfilesPane = await ScriptedPane.start(host, 'tidier', '--cwd', join(host.home, 'dotfiles'));
  expect(await dotfilesPane.getExitCodes('echo >> zshrc', 'echo >> ~/.bashrc')).toEqual([0, expect.toSatisfy(Boolean)]);
  await host.runOrThrow('grant', 'confined', 'spawn');
  await confined.runScript('fleet run --name child --cwd ~/dotfiles -- touch zshrc; fleet wait child');
  expect(await host.runOrThrow('peek', 'child')).toContain('Read-only file system');
  const unconfined = await ScriptedPane.start(host, 'free', '--unconfined');
  expect(await unconfined.getExitCodes(...changes)).toEqual(changes.map(() => 0));
});
