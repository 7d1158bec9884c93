import type { Environment } from '#protocol/environment';
import { rewriteEnvironment, type Trees } from '../fans/tree-environment.ts';

/** With these variables, a program would assume that it runs in a pane. */
const PANE_VARIABLES = /^FLEET_(PANE|STATUS|SOCKET)$/;

/** Adapts the caller's environment so that a run tests its own tree and uses no cached results. */
export async function createRunEnvironment(inherited: Environment, trees: Trees): Promise<Environment> {
  const kept = Object.entries(inherited).filter(([name]) => !PANE_VARIABLES.test(name));
  const env = await rewriteEnvironment(Object.fromEntries(kept), trees);
  // Go, Turborepo and Nx would otherwise report a cached pass without running any test.
  return { ...env, GOFLAGS: `${env.GOFLAGS ?? ''} -count=1`.trim(), TURBO_FORCE: 'true', NX_SKIP_NX_CACHE: 'true' };
}
