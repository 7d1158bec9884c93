// `npm run check:imports`: the layers of docs/architecture.md, and no import cycles. Type imports count.
import { dirname } from 'node:path';
import swc from '@swc/core';

// dependency-cruiser has no option that enables JSX in swc, and its other TypeScript parser needs TypeScript 6 or older.
const { parseFileSync } = swc;
swc.parseFileSync = (path, options) => parseFileSync(path, { ...options, tsx: path.endsWith('.tsx') });

/** A directory of the daemon imports only from the lines below its own. */
const DAEMON_LAYERS = [
  ['methods'],
  ['rpc'],
  ['board', 'cleanup', 'conflicts', 'review', 'verification', 'notifications', 'web'],
  ['fans'],
  ['access'],
  ['panes', 'links'],
  ['agents', 'confinement', 'keeper'],
  ['settings', 'storage'],
  ['system'],
];

/** The libraries that each library may import. */
const LIBRARY_DEPENDENCIES = {
  protocol: [],
  arbiter: ['protocol'],
  client: ['protocol'],
  terminal: ['protocol'],
  worktree: ['protocol', 'tamper-detection'],
  'tamper-detection': ['protocol', 'arbiter'],
};

const TESTS = '\\.(test|fixture)\\.ts$';
const forbid = (name, from, to) => ({ name, severity: 'error', from: { pathNot: TESTS, ...from }, to });

const daemonRules = DAEMON_LAYERS.flatMap((layer, index) =>
  layer.map((directory) => {
    const allowed = [directory, ...DAEMON_LAYERS.slice(index + 1).flat()];
    const to = { path: '^apps/hostd/', pathNot: `^apps/hostd/(${allowed.join('|')})/` };
    return forbid('daemon-layers', { path: `^apps/hostd/${directory}/` }, to);
  }),
);

const libraryRules = Object.entries(LIBRARY_DEPENDENCIES).map(([library, allowed]) => {
  const to = { path: '^(apps|libs)/', pathNot: `^libs/(${[library, ...allowed].join('|')})/` };
  return forbid('library-layers', { path: `^libs/${library}/` }, to);
});

/** The subdirectories that import files of their parent directory. The parent may not import them in turn. */
const DEPENDENT_SUBDIRECTORIES = [
  'apps/hostd/agents/plugins',
  'apps/hostd/links/transport/install',
  'apps/hostd/links/transport/ssh',
  'apps/hostd/panes/headless',
  'apps/hostd/panes/pty',
  'libs/protocol/methods',
];

// The `folder` scope counts a subdirectory as part of its parent, so it finds no cycle between the two.
const parentRules = [
  ...[1, 2, 3].map((depth) => {
    const from = { path: `^(.+)${'/[^/]+'.repeat(depth + 1)}$`, pathNot: `^(${DEPENDENT_SUBDIRECTORIES.join('|')})/` };
    return forbid('no-import-from-parent', from, { path: '^$1/[^/]+$' });
  }),
  ...DEPENDENT_SUBDIRECTORIES.map((directory) =>
    forbid('no-parent-cycle', { path: `^${dirname(directory)}/[^/]+$` }, { path: `^${directory}/` }),
  ),
];

export default {
  forbidden: [
    forbid('no-file-cycle', {}, { circular: true }),
    { name: 'no-directory-cycle', severity: 'error', scope: 'folder', from: {}, to: { circular: true } },
    forbid('resolvable', {}, { couldNotResolve: true, pathNot: '\\.cjs$' }),
    forbid('separate-apps', { path: '^apps/([^/]+)/' }, { path: '^apps/', pathNot: '^apps/$1/' }),
    forbid('separate-web-sides', { path: '^apps/web/([^/]+)/' }, { path: '^apps/web/', pathNot: '^apps/web/$1/' }),
    forbid(
      'xterm-in-terminal',
      { pathNot: ['^libs/terminal/', '^apps/web/ui/', TESTS] },
      { path: 'node_modules/@xterm/' },
    ),
    forbid(
      'no-node-modules',
      { path: '^(libs/(arbiter|client|tamper-detection)|apps/web/ui)/' },
      { dependencyTypes: ['core'] },
    ),
    ...parentRules,
    ...daemonRules,
    ...libraryRules,
  ],
  options: {
    parser: 'swc',
    exclude: { path: TESTS },
    doNotFollow: { path: 'node_modules' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
