// Bundles the programs into dist/. Only the two native modules are external.
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { build } from 'esbuild';
import { buildWebApp } from './build-web.mjs';

const root = join(import.meta.dirname, '..');
const dist = join(root, 'dist');
mkdirSync(dist, { recursive: true });
const tempDirectory = mkdtempSync(join(dist, '.draft-'));

const SHEBANG_OPTIONS = { banner: { js: '#!/usr/bin/env node' } };
/** Options for the bundles that the launcher runs with a V8 code cache. */
const CACHED_OPTIONS = {
  banner: { js: '(function (require, __dirname) {' },
  footer: { js: '})' },
  supported: { 'dynamic-import': false, 'template-literal': false },
  minifyIdentifiers: true,
};
const BUNDLES = {
  'fleet.cjs': ['apps/fleet-cli/launch/launcher.ts', SHEBANG_OPTIONS],
  'cli.js': ['apps/fleet-cli/launch/main.ts', CACHED_OPTIONS],
  'quick.js': ['apps/fleet-cli/launch/fast-path-main.ts', CACHED_OPTIONS],
  'mcp.cjs': ['apps/fleet-cli/mcp/server.ts', { minifyIdentifiers: true }],
  'demo-agent.cjs': ['apps/fleet-cli/demo/scripted-agent.ts'],
  'web-gateway.cjs': ['apps/web/server/main.ts', { minifyIdentifiers: true }],
  'fleet-hostd.cjs': ['apps/hostd/main.ts', SHEBANG_OPTIONS],
  'link.cjs': ['apps/hostd/links/bridge.ts'],
  'installer.cjs': ['apps/hostd/links/transport/install/installer.ts'],
  'askpass.cjs': ['apps/hostd/links/transport/ssh/askpass.ts', SHEBANG_OPTIONS],
  'mount-helper.cjs': ['apps/hostd/confinement/mount-helper.ts'],
  'keeper.cjs': ['apps/hostd/keeper/main.ts'],
  'daemon.cjs': ['apps/hostd/daemon.ts'],
  'suspect.cjs': ['apps/hostd/verification/tamper-worker.ts'],
  'codex-proxy.cjs': ['apps/hostd/agents/plugins/codex-proxy.ts'],
  'fleet-opencode.mjs': ['apps/hostd/agents/plugins/opencode.ts', { format: 'esm' }],
  'fleet-pi.mjs': ['apps/hostd/agents/plugins/pi.ts', { format: 'esm' }],
};

/** ssh2 falls back to Node's crypto when it cannot load its native add-ons. */
const omitOptionalAddonsPlugin = {
  name: 'without-optional-addons',
  setup(bundler) {
    bundler.onResolve({ filter: /\.node$|^cpu-features$/ }, ({ path }) => ({ path, namespace: 'absent' }));
    bundler.onLoad({ filter: /./, namespace: 'absent' }, () => ({ contents: 'throw new Error("not bundled")' }));
  },
};

/** Commander loads child_process for executable subcommands. fleet has none, and the import costs about 1 ms. */
const omitCommanderSpawnPlugin = {
  name: 'commander-without-spawn',
  setup(bundler) {
    bundler.onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      importer.includes('/node_modules/commander/') ? { path, namespace: 'empty' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: '' }));
  },
};

/** Library modules that would be loaded but never used, each with its stub. */
const STUBBED_MODULES = [
  // zod's locales other than English.
  [/\/zod\/v4\/locales\/index\.js$/, 'export { default as en } from "./en.js"'],
  // pino-roll uses date-fns only for rotation by date, and the log rotates by size.
  [/\/date-fns\/index\.cjs$/, 'export {}'],
  // The MCP SDK uses Ajv only to validate responses to a server's elicitation requests, and fleet sends none.
  [/\/validation\/ajv-provider\.js$/, 'export class AjvJsonSchemaValidator {}'],
];
const stubModulesPlugin = {
  name: 'without-unused',
  setup(bundler) {
    for (const [filter, contents] of STUBBED_MODULES) bundler.onLoad({ filter }, () => ({ contents }));
  },
};

/**
 * One non-Latin-1 character makes V8 store the whole source with two bytes per character. esbuild does not escape such
 * characters in regular expressions.
 */
const escapeNonAscii = (code) =>
  code.replace(/[^\0-\x7f]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

async function buildBundle(name, [entry, options], define) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: [entry],
    write: false,
    bundle: true,
    platform: 'node',
    target: 'node20.19',
    format: 'cjs',
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    // Non-ASCII characters in a raw template literal could not be escaped afterwards.
    supported: { 'template-literal': false },
    legalComments: 'none',
    metafile: true,
    external: ['node-pty', 'koffi', './code-cache.cjs'],
    define: { 'import.meta.dirname': '__dirname', ...define },
    plugins: [omitOptionalAddonsPlugin, omitCommanderSpawnPlugin, stubModulesPlugin],
    ...options,
  });
  writeFileSync(join(tempDirectory, name), escapeNonAscii(outputFiles[0].text));
  return Object.keys(metafile.inputs);
}

function writeLicenses(inputs) {
  const packageDirectories = new Set(
    inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const notices = [...packageDirectories]
    .sort((a, b) => a.localeCompare(b))
    .map((directory) => {
      const { name, version, license } = JSON.parse(readFileSync(join(root, directory, 'package.json'), 'utf8'));
      const file = readdirSync(join(root, directory)).find((entry) => /^licen[cs]e/i.test(entry));
      return `${name} ${version}\n\n${file ? readFileSync(join(root, directory, file), 'utf8') : `Licence: ${license}\n`}`;
    });
  writeFileSync(join(tempDirectory, 'bundled-licences.txt'), notices.join(`\n${'-'.repeat(80)}\n`));
}

try {
  await buildBundle('code-cache.cjs', ['apps/fleet-cli/launch/code-cache.ts']);
  const { CACHED_BUNDLES, RUNTIME, writeCache } = createRequire(import.meta.url)(join(tempDirectory, 'code-cache.cjs'));
  const define = { BUILT_BY: JSON.stringify(RUNTIME) };
  const bundling = Object.entries(BUNDLES).map(([name, spec]) => buildBundle(name, spec, define));
  writeLicenses((await Promise.all([...bundling, buildWebApp(tempDirectory)])).flat());
  for (const file of CACHED_BUNDLES) writeCache(join(tempDirectory, file), join(tempDirectory, `${file}.cache`));
  // OpenCode loads a TUI plugin only from a settings file.
  writeFileSync(join(tempDirectory, 'fleet-opencode.json'), JSON.stringify({ plugin: ['./fleet-opencode.mjs'] }));
  for (const program of ['fleet.cjs', 'fleet-hostd.cjs', 'askpass.cjs']) chmodSync(join(tempDirectory, program), 0o755);
  // Rename each file atomically, because a keeper may start a daemon from dist/ at any time.
  for (const file of readdirSync(tempDirectory)) renameSync(join(tempDirectory, file), join(dist, file));
} finally {
  rmSync(tempDirectory, { recursive: true });
}
