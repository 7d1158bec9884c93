// Regenerates docs/dashboard.svg from a run of the real agents against the mock model, and docs/web.png from the demo.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';

const { status } = spawnSync(
  process.execPath,
  [join(import.meta.dirname, 'test.mjs'), 'dashboard/picture', 'web/demo'],
  {
    env: { ...process.env, FLEET_PICTURE: '1' },
    stdio: 'inherit',
  },
);
process.exit(status ?? 1);
