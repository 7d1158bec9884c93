import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { dropPrivileges, installPrivateCopy, IS_ROOT } from '../../support/unprivileged-user.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';

async function listSuccesses(pane: ScriptedPane, commands: string[]) {
  const codes = await pane.getExitCodes(...commands);
  return commands.filter((_, index) => codes[index] === 0);
}

describe.each(IS_ROOT ? ['an ordinary user', 'root'] : ['an ordinary user'])('as %s', (user) => {
  /** Creates a host with fleet's directories in their default locations. */
  function createHost(prepare: (host: TestHost) => void = () => {}) {
    const host = new TestHost();
    installPrivateCopy(host);
    delete host.env.FLEET_HOME;
    prepare(host);
    if (user !== 'root') dropPrivileges(host);
    return host;
  }

  test('a pane cannot replace a symbolic link to a startup file, the settings or the state', async () => {
    const host = createHost((fresh) => {
      for (const path of ['dotfiles/zshrc', 'dotfiles/aliases', 'dotfiles/fleet/config.toml', 'disk/local/keep'])
        fresh.writeFile(`home/${path}`, '');
      for (const directory of ['.config', '.bashrc.d']) mkdirSync(join(fresh.home, directory));
      const links = {
        '.zshrc': 'current/zshrc',
        current: 'dotfiles',
        '.bashrc.d/aliases': '../dotfiles/aliases',
        '.config/fleet': '../dotfiles/fleet',
        '.local': join(fresh.home, 'disk/local'),
      };
      for (const [name, target] of Object.entries(links)) symlinkSync(target, join(fresh.home, name));
    });
    const before = readdirSync(host.home);
    const pane = await ScriptedPane.start(host, 'confined', '--grant', 'spawn');
    expect(readdirSync(host.home)).toEqual(before);
    const writes = [
      'touch ~/new && mv -T ~/new ~/.zshrc',
      'rm ~/current',
      'echo >> ~/.bashrc.d/aliases',
      'rm ~/.config/fleet',
      'mv ~/.local ~/.local-moved',
      'unshare -rm umount ~/.zshrc',
    ];
    const allowedCommands = [
      'cat ~/.zshrc',
      'touch ~/.local/new',
      'bwrap --unshare-user --ro-bind / / true',
      'fleet whoami',
    ];
    expect(await listSuccesses(pane, [...writes, ...allowedCommands])).toEqual(allowedCommands);
  });

  test('a running pane cannot access a replaced state directory, settings directory or startup file', async () => {
    const host = createHost();
    const pane = await ScriptedPane.start(host, 'confined');
    await host.exec(['sh', '-c', 'rm -r ~/.config/fleet && git config --global user.name Other']);
    const writes = ['test -w ~/.gitconfig', 'test ! -e ~/.config/fleet || test -w ~/.config/fleet'];
    await expect.poll(() => listSuccesses(pane, writes)).toEqual([]);

    // Waits for the board's git, so that it does not write during the deletion.
    await host.runOrThrow('status', '--path');
    const { pid } = await host.getDaemonStatus();
    await host.exec([
      'sh',
      '-c',
      'mv ~/.local/state/fleet ~/old && rm -r ~/old && tail --pid=$0 -f /dev/null',
      `${pid}`,
    ]);
    await expect
      .poll(async () => (await host.exec(['sh', '-c', 'test -S ~/.local/state/fleet/run/hostd.sock'])).code)
      .toBe(0);
    const reads = [
      'ls ~/.local/state/fleet/panes',
      'touch ~/.local/state/fleet/new',
      'touch ~/.local/state/fleet/bin/fleet',
    ];
    expect(await listSuccesses(pane, [...reads, 'fleet report working'])).toEqual(['fleet report working']);
    expect(await host.listInboxItems()).toContainEqual(
      expect.objectContaining({ kind: 'confinement', message: expect.stringContaining('state directory was deleted') }),
    );
  });
});

test("with FLEET_HOME at the home directory, all of fleet's files there are read-only", async () => {
  const host = new TestHost();
  host.env.FLEET_HOME = host.home;
  const pane = await ScriptedPane.start(host, 'confined');
  const directories = ['git-settings', 'cache', 'copied', 'checks', 'releases', 'worktrees', 'state'];
  directories.push('reviews', 'reviews.new');
  const writes = ['echo >> ~/config.toml', ...directories.map((name) => `mkdir -p ~/${name}/new`)];
  expect(await listSuccesses(pane, [...writes, 'touch ~/file'])).toEqual(['touch ~/file']);
});
