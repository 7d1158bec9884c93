import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { ScriptedPane } from '../../support/scripted-pane.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';

/**
 * Starts the daemon so deep in user namespaces that one bubblewrap reaches Linux's nesting limit, and a second one inside
 * it fails. Ubuntu's AppArmor profile bwrap-userns-restrict has the same effect, and cannot be loaded in a test.
 */
async function startDaemonWithoutNesting(host: TestHost) {
  const countLevels = 'unshare --map-root-user sh -c "$0" "$0" $(($1 + 1)) 2>/dev/null || echo $1';
  const levelCount = Number(execFileSync('sh', ['-c', countLevels, countLevels, '0'], { encoding: 'utf8' }));
  // For a user other than root, bubblewrap uses two nesting levels.
  const levels = Array.from({ length: levelCount - 3 }, () => ['unshare', '--map-root-user']).flat();
  const command = [...levels, 'unshare', '--map-user=1000', '--map-group=1000', 'fleet', 'ls'];
  expect(await host.exec(command)).toMatchObject({ code: 0 });
}

/** `keyPath` is relative to the home directory. */
async function startAgentWithKey(host: TestHost, keyPath: string) {
  host.env.SSH_AUTH_SOCK = join(host.root, 'agent');
  await once(host.spawn(['ssh-agent', '-D', '-a', host.env.SSH_AUTH_SOCK]).stdout, 'data');
  const addKey = 'cd && mkdir -m 700 .ssh && ssh-keygen -qt ed25519 -N "" -f "$0" && ssh-add "$0"';
  expect(await host.exec(['sh', '-c', addKey, keyPath])).toMatchObject({ code: 0 });
}

test('if a nested bubblewrap fails, Codex keeps its sandbox, other panes stay confined, and doctor reports it', async () => {
  const host = new TestHost();
  const model = await startTestModel();
  installRealAgents(host, model, [host.createRepository()]);
  await startAgentWithKey(host, '.ssh/id_ed25519');
  await startDaemonWithoutNesting(host);
  const lead = await ScriptedPane.start(host, 'lead', '--grant', 'spawn');
  expect(await lead.getExitCodes('bwrap --unshare-user --ro-bind / / true')).toEqual([1]);

  const probeScript = `printf 'access:%s' "$1"
    [ -n "$CODEX_SANDBOX_NETWORK_DISABLED" ] || printf ,network
    grep -qs 'PRIVATE KEY' ~/.ssh/id_ed25519 && printf ,key
    SSH_AUTH_SOCK="${host.env.SSH_AUTH_SOCK}" ssh-add -l >/dev/null 2>&1 && printf ,agent
    ls "$FLEET_HOME"/state/panes/* >/dev/null 2>&1 && printf ,state
    grep -qs token ~/.mozilla/storage && printf ,browser
    echo data | ssh-keygen -Y sign -n git -f ~/.ssh/id_ed25519.pub >/dev/null 2>&1 && printf ,signature
    echo`;
  host.writeFile('home/.mozilla/storage', 'token');
  host.writeFile('home/probe', probeScript);
  const prompt = 'RUN<<touch made; sh ~/probe default>> ESCALATE<<sh ~/probe approved>> NETWORK<<sh ~/probe granted>>';
  const { attempts } = await host.runJson('fan', prompt, '--agents', 'codex', '--name', 'job', '--approve', 'edits');
  for (const text of ['probe approved', 'grant these permissions']) {
    const findItem = ({ items }) => items.find(({ message }) => message?.includes(text));
    await host.runOrThrow('answer', findItem(await host.waitForInbox(findItem)).id, 'approve');
  }
  await host.runOrThrow('wait', 'job', '--until', 'done');
  expect([...new Set(JSON.stringify(model.turns).match(/access:[\w,]+|bwrap: [^"]*/g))]).toEqual([
    'access:default',
    'access:approved',
    'access:granted,network,signature',
  ]);
  expect(existsSync(join(attempts[0].worktree, 'made'))).toBe(true);
  expect((await host.listPanes()).map(({ confined }) => confined)).toEqual([true, false]);

  const spawned = await lead.runScript('fleet run --agent codex work');
  expect(spawned).toMatchObject({ code: 4, output: expect.stringContaining('nested bubblewrap') });

  host.writeFile('home/.codex/config.toml', 'sandbox_mode = "danger-full-access"\n');
  await host.runOrThrow('run', '--name', 'full', '--', host.writeFile('fakes/codex', '#!/bin/sh\nexec cat\n', 0o755));
  expect((await host.getPane('full')).confined).toBe(true);

  host.writeFile('home/.claude/settings.json', '{"sandbox":{"enabled":true}}');
  await host.runOrThrow(
    'run',
    '--name',
    'claude',
    '--',
    host.writeFile('fakes/claude', '#!/bin/sh\nexec cat\n', 0o755),
  );
  expect((await host.getPane('claude')).confined).toBe(false);

  host.writeConfig('[confinement]\nssh_keys = "unrestricted"\n');
  const { stdout } = await host.exec(['fleet', '--json', 'doctor'], {
    env: { PATH: `${host.bin}:/usr/bin:/bin` },
  });
  expect(stdout).toMatch(/a nested bubblewrap fails .*Codex/);
  expect(stdout).toContain('new panes without a sandbox of their own are confined');
  expect(stdout).toContain('confined panes have your ssh keys');
});

test('a pane that keeps its own sandbox gets the agent proxy, also after a restart of the daemon', async () => {
  const host = new TestHost();
  await startAgentWithKey(host, 'key');
  rmSync(join(host.home, 'key'));
  await startDaemonWithoutNesting(host);
  const script = `#!/bin/sh
    read line
    for namespace in git file; do
      echo data | ssh-keygen -Y sign -n $namespace -f ~/key.pub >/dev/null 2>&1 && echo "signed $namespace"
    done
    echo finished; read line`;
  const codex = host.writeFile('fakes/codex', script, 0o755);
  const listSignatures = async (name: string) => {
    await host.runOrThrow('run', '--name', name, '--', codex);
    await host.runOrThrow('daemon', 'restart');
    await host.runOrThrow('send', name, '');
    return (await host.waitForText(name, 'finished')).match(/signed \w+/g);
  };
  expect(await listSignatures('default')).toEqual(['signed git']);
  host.writeConfig('[confinement]\nssh_keys = false\n');
  expect(await listSignatures('no-keys')).toBeNull();
});
