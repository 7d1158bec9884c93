// Does not use `Git`, which removes GIT_PAGER from the environment and would make the CLI load simple-git.
import { execFile } from 'node:child_process';

/** The escape sequence that starts each kind of diff line. */
export type DiffColors = Record<'meta' | 'frag' | 'old' | 'new', string>;

export interface DiffDisplay {
  /** A shell command. Git runs it with LESS=FRX and LV=-c, unless those variables are set. */
  pager: string | undefined;
  colors: DiffColors | undefined;
}

/** Returns the pager and colors that `git diff` would use on a terminal in `cwd`. Both are undefined without git. */
export async function readDiffDisplay(cwd: string): Promise<DiffDisplay> {
  const queryGit = (...args: string[]): Promise<string | undefined> =>
    new Promise((resolve) => {
      execFile('git', args, { cwd }, (error, stdout) => resolve(error ? undefined : stdout.trim()));
    });
  const [defaultPager, diffPager, pagerShowsColor] = await Promise.all([
    queryGit('var', 'GIT_PAGER'),
    queryGit('config', '--type=bool-or-str', 'pager.diff'),
    queryGit('config', '--type=bool', 'color.pager'),
  ]);
  const pager = choosePager(defaultPager, diffPager);
  const isTerminal = pager === undefined || pagerShowsColor !== 'false';
  const readColor = (slot: string, defaultColor: string): Promise<string | undefined> =>
    queryGit('config', '--get-color', `color.diff.${slot}`, defaultColor);
  const [isColored, meta = '', frag = '', old = '', added = ''] = await Promise.all([
    queryGit('config', '--get-colorbool', 'color.diff', String(isTerminal)),
    readColor('meta', 'bold'),
    readColor('frag', 'cyan'),
    readColor('old', 'red'),
    readColor('new', 'green'),
  ]);
  return { pager, colors: isColored === 'true' ? { meta, frag, old, new: added } : undefined };
}

/**
 * `git var` resolves GIT_PAGER, core.pager, PAGER and the default. pager.diff takes precedence over all of them except
 * GIT_PAGER.
 */
function choosePager(defaultPager: string | undefined, diffPager: string | undefined): string | undefined {
  if (diffPager === 'false') return undefined;
  const isCommand = diffPager !== undefined && diffPager !== 'true';
  const pager = isCommand && process.env.GIT_PAGER === undefined ? diffPager : defaultPager;
  return pager === '' || pager === 'cat' ? undefined : pager;
}
