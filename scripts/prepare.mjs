// Makes a fresh checkout runnable. npm also runs this before it packs, and when it installs from git.
import { join } from 'node:path';
import { repairGlobalGitInstall } from './git-install.mjs';
import { ensurePackages } from './packages.mjs';
import { ensurePrebuilt } from './prebuilt.mjs';

const root = join(import.meta.dirname, '..');
ensurePackages(root);
ensurePrebuilt(root);
await import('./build.mjs');
repairGlobalGitInstall(root);
