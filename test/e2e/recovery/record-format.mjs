// Records the state directory of the current build as format-N.json beside this file. Usage: `npm run build && node
// test/e2e/recovery/record-format.mjs`. The recording of a released format must never change, because later releases
// must open it.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

const dist = join(import.meta.dirname, '../../../dist');
const root = mkdtempSync(join(tmpdir(), 'fleet-format-'));
const PATH = `${root}/bin:${dirname(process.execPath)}:/usr/bin:/bin`;
const envOf = (host) => ({ PATH, HOME: root, FLEET_HOME: join(root, host), LANG: 'C.UTF-8' });
const run = (host, program, ...args) =>
  execFileSync(program, args, { cwd: join(root, 'project'), env: envOf(host), encoding: 'utf8' });
const fleet = (...args) => run('laptop', join(dist, 'fleet.cjs'), ...args);

for (const directory of ['project', 'laptop', 'bin']) mkdirSync(join(root, directory));
writeFileSync(join(root, 'bin/fleet-hostd'), `#!/bin/sh\nexec '${dist}/fleet-hostd.cjs' "$@"\n`, { mode: 0o755 });
// The via command is a script in the temporary directory, so that the recorded link cannot dial anything later.
writeFileSync(join(root, 'bin/to-build'), `#!/bin/sh\nFLEET_HOME='${root}/build' exec sh -c "$1"\n`, { mode: 0o755 });
const worker = "printf '日本語 \\033[31min red\\033[m\\n'; fleet report blocked --kind question; read line";
writeFileSync(
  join(root, 'laptop/config.toml'),
  `name = "laptop"\n[agents.worker]\ncommand = ${JSON.stringify(['sh', '-c', worker, '{prompt}'])}\n`,
);
run('laptop', 'git', 'init', '-q', '-b', 'main');
run(
  'laptop',
  'git',
  '-c',
  'user.name=Dev',
  '-c',
  'user.email=dev@example.com',
  'commit',
  '--allow-empty',
  '-m',
  'First',
);

try {
  fleet('host', 'add', 'build', '--via', 'to-build');
  fleet('run', '--host', 'build', '--name', 'remote', '--', 'cat');
  fleet('report', 'blocked', '--kind', 'question', '--message', 'Which one?', '--pane', 'build:remote');
  fleet(
    'run',
    '--name',
    'finished',
    '--grant',
    'read:job/*',
    '--',
    'sh',
    '-c',
    `seq -f '%g ${'.'.repeat(70)}' 2000; exit 3`,
  );
  fleet('run', '--name', 'seen', '--', 'true');
  fleet('fan', 'work', '--agents', 'worker', '--name', 'job');
  fleet('wait', 'build:remote', 'finished', 'seen', 'job');
  fleet('ack', 'seen');
  fleet('task', 'add', 'first of two', '--id', 'first', '--priority', '1');
  fleet('task', 'add', 'second of two', '--id', 'second', '--after', 'first');
  fleet('grant', 'job/worker', 'read:seen');
  fleet('verify', 'job', '--repeat', '1', '--', 'true');
  fleet('fan', 'old work', '--agents', 'worker', '--name', 'old');
  fleet('clean', 'old');
  fleet('daemon', 'restart');

  const state = join(root, 'laptop/state');
  // Excludes the files that each daemon recreates.
  const isStored = (path) =>
    !/^(board|logs|run|bin|ssh-config|receipts)\/|\.(lock|log|bpf)$/.test(path) && statSync(join(state, path)).isFile();
  const paths = readdirSync(state, { recursive: true }).filter(isStored);
  const read = (path) =>
    readFileSync(join(state, path), /history-\d+$/.test(path) ? 'base64' : 'utf8').replaceAll(root, '/nonexistent');
  const files = Object.fromEntries(paths.sort((a, b) => a.localeCompare(b)).map((path) => [path, read(path)]));
  const { format } = JSON.parse(files['host.json']);
  writeFileSync(join(import.meta.dirname, `format-${format}.json`), `${JSON.stringify(files, null, 2)}\n`);
} finally {
  for (const host of ['laptop', 'build']) run(host, join(dist, 'fleet.cjs'), 'daemon', 'stop', '--kill-panes');
  rmSync(root, { recursive: true });
}
