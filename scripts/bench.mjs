// `npm run bench [-- PART…]`: runs the same workloads on fleet and on comparable tools, and prints a Markdown table.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import {
  env,
  installFromCondaForge,
  isProgramMissing,
  getIsolationPrefix,
  prepareTestbed,
  root,
  VITEST,
} from './testbed.mjs';

/** The baseline is the newest tmux. conda-forge has newer releases than the distributions. */
function findNewestTmux() {
  const directory = join(root, 'node_modules/.cache/tmux');
  if (!existsSync(directory) && !isProgramMissing('micromamba')) installFromCondaForge('tmux', directory);
  return existsSync(directory) ? join(directory, 'bin/tmux') : '/usr/bin/tmux';
}

await prepareTestbed();
const tmux = findNewestTmux();
console.log(`Node ${process.versions.node}, ${execFileSync(tmux, ['-V'], { encoding: 'utf8' })}`);
console.log('| Work | fleet | Peer | Ratio (range) |\n| --- | --- | --- | --- |');

// `soak` and `sizes` each take as long as all other parts together, so they run only when named.
const parts = process.argv.length > 2 ? process.argv.slice(2) : ['--exclude=**/{soak,sizes}.*'];
const [program, ...args] = [
  ...getIsolationPrefix(),
  ...VITEST,
  '--project=bench',
  '--maxWorkers=1',
  '--reporter=agent',
  ...parts,
];
process.exitCode = spawnSync(program, args, {
  cwd: root,
  env: { ...env, FLEET_BENCH_TMUX: tmux },
  stdio: 'inherit',
}).status;
