import { createRequire } from 'node:module';
import { join } from 'node:path';
import { EXIT } from '#protocol/errors';
import { VERSION } from '#protocol/version';

// Each role has its own bundle, so that the long-lived keeper loads none of the daemon's code.
const ROLES = ['link', 'keeper', 'daemon'];

const [role = ''] = process.argv.slice(2);
if (ROLES.includes(role)) {
  const bundle = join(import.meta.dirname, `${role}.cjs`);
  createRequire(bundle)(bundle);
} else if (role === '--version') {
  process.stdout.write(`${VERSION}\n`);
} else {
  process.stderr.write('fleet starts fleet-hostd by itself, here and over ssh. Try `fleet daemon status`.\n');
  process.exitCode = EXIT.usage;
}
