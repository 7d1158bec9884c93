// Bundles apps/web/ui into dist/web, unless its inputs are unchanged.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';

const root = join(import.meta.dirname, '..');
const source = join(root, 'apps/web/ui');
const output = join(root, 'dist/web');
/** The modules of the last build, and the hash of its inputs. */
const stampPath = join(output, '.inputs.json');

/** The lockfile stands for the modules in node_modules. */
function hashInputs(modules) {
  const sourceFiles = readdirSync(source, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => relative(root, join(parentPath, name)));
  const ownModules = modules.filter((path) => !path.includes('node_modules/'));
  const hash = createHash('sha256');
  for (const path of new Set([...sourceFiles, ...ownModules, 'package-lock.json', 'scripts/build-web.mjs']))
    hash.update(`${path}\0`).update(existsSync(join(root, path)) ? readFileSync(join(root, path)) : '');
  return hash.digest('hex');
}

/** Builds in `tempDirectory`, and returns the paths of the bundled modules. */
export async function buildWebApp(tempDirectory) {
  const stamp = existsSync(stampPath) && JSON.parse(readFileSync(stampPath, 'utf8'));
  if (stamp && stamp.hash === hashInputs(stamp.modules)) return stamp.modules;
  const { build } = await import('vite');
  const outDir = join(tempDirectory, 'web');
  const { output: chunks } = await build({
    root: source,
    configFile: false,
    logLevel: 'warn',
    // Vite would take both from NODE_ENV, which a test runner sets.
    define: { 'process.env.NODE_ENV': '"production"' },
    oxc: { jsx: { development: false } },
    build: {
      outDir,
      emptyOutDir: true,
      assetsInlineLimit: 0,
      reportCompressedSize: false,
      modulePreload: { polyfill: false },
      rolldownOptions: {
        input: { index: join(source, 'index.html'), 'service-worker': join(source, 'service-worker.ts') },
        // A service worker's URL sets its scope, and has to stay the same.
        output: { entryFileNames: ({ name }) => (name === 'index' ? 'assets/[name]-[hash].js' : '[name].js') },
        // Libraries mark their components for React's server rendering.
        onLog: (level, log, handle) => log.code === 'MODULE_LEVEL_DIRECTIVE' || handle(level, log),
      },
    },
  });
  const paths = chunks.flatMap((chunk) => [
    ...(chunk.moduleIds ?? []),
    ...(chunk.originalFileNames ?? []).map((path) => join(source, path)),
  ]);
  const modules = paths.filter((path) => path.startsWith(root) && existsSync(path)).map((path) => relative(root, path));
  writeFileSync(join(outDir, '.inputs.json'), JSON.stringify({ hash: hashInputs(modules), modules }));
  rmSync(output, { recursive: true, force: true });
  renameSync(outDir, output);
  return modules;
}
