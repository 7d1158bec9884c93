import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Confinement } from '#protocol/methods/access';
import { sanitizeLine } from '#protocol/text';
import type { Settings } from '../settings/schema.ts';
import { platform } from '../system/platform.ts';
import { programPolicy } from '../system/program-policy.ts';

export interface SandboxPrograms {
  bwrap: string;
  env: string;
  bash: string | undefined;
}

type ConfinementSupport = Confinement & { tools?: SandboxPrograms };

/** With any of these capabilities, root could undo or bypass its mounts. Those needed to install packages remain. */
const DROPPED_CAPABILITIES =
  'SYS_ADMIN SYS_MODULE SYS_RAWIO SYS_BOOT SYS_PTRACE DAC_READ_SEARCH MKNOD MAC_ADMIN MAC_OVERRIDE';

/**
 * For root, bubblewrap masks parts of /proc, and Linux lets an agent's own sandbox mount a new /proc only if the
 * namespace has an unmasked one. This one is unreachable, because the next option mounts /dev over it.
 */
const UNMASKED_PROC = '--tmpfs /dev --bind /proc /dev/proc';
const ROOT_OPTIONS = `${UNMASKED_PROC} ${DROPPED_CAPABILITIES.replace(/\w+/g, '--cap-drop CAP_$&')}`;

/** The unchanged file system, with a new pid namespace and new terminal devices. */
export const NAMESPACE_OPTIONS = [
  '--dev-bind / /',
  process.getuid?.() === 0 && ROOT_OPTIONS,
  '--dev /dev --unshare-pid --proc /proc',
].flatMap((options) => (options ? options.split(' ') : []));

/** System directories come first, because a pane can write to the directories that the user added to PATH. */
const SYSTEM_PATH = `/usr/bin:/bin:${process.env.PATH}`;

export const findSystemProgram = (name: string): string | undefined =>
  programPolicy.findTrustedProgram(name, SYSTEM_PATH);

const createSocketLevel = (reason: string, hint: string | null): ConfinementSupport => ({
  level: 'socket',
  reason,
  hint,
});

function getFirstErrorLine(error: unknown): string {
  return sanitizeLine(((error as { stderr?: string }).stderr || (error as Error).message).split('\n')[0] ?? '');
}

async function probeBubblewrap(): Promise<ConfinementSupport> {
  if (!platform.hasNamespaces)
    return createSocketLevel('this system has no namespaces', 'Run agents on a Linux host: `fleet host add`.');
  const [bwrap, env, bash] = ['bwrap', 'env', 'bash'].map(findSystemProgram);
  if (!bwrap || !env) {
    return createSocketLevel(
      'bubblewrap is not installed',
      'Install it, for example with `sudo apt install bubblewrap`.',
    );
  }
  try {
    await promisify(execFile)(bwrap, [...NAMESPACE_OPTIONS, '--', env, '--default-signal=INT', env], { env: {} });
    return { level: 'confined', reason: null, hint: null, tools: { bwrap, env, bash } };
  } catch (error) {
    const errorLine = getFirstErrorLine(error);
    const hint = errorLine.includes('default-signal')
      ? 'Install GNU coreutils 8.31 or later.'
      : 'Allow user namespaces: see "Raising the level" in docs/security.md.';
    return createSocketLevel(`bubblewrap does not work here (${errorLine})`, hint);
  }
}

let probing: Promise<ConfinementSupport> | undefined;

/** Only a success is cached, so that installing bubblewrap needs no daemon restart. */
export async function getConfinementSupport(settings: Settings): Promise<ConfinementSupport> {
  if (!settings.confinement.enabled) {
    return createSocketLevel(
      'confinement is turned off',
      'Remove `enabled = false` from [confinement] in the settings.',
    );
  }
  const support = await (probing ??= probeBubblewrap());
  if (!support.tools) probing = undefined;
  return support;
}

/** The namespaces that Codex's sandbox creates. */
const AGENT_SANDBOX = '--unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev'.split(' ');

let isNestingKnownToWork = false;

/**
 * Returns bubblewrap's error if an agent's sandbox works outside confinement and fails inside it. Ubuntu's AppArmor
 * profile bwrap-userns-restrict has that effect: it denies every capability to what bubblewrap starts.
 */
export async function findNestingFailure({ bwrap, env }: SandboxPrograms): Promise<string | undefined> {
  if (isNestingKnownToWork) return undefined;
  const runBubblewrap = (args: string[]): Promise<string | undefined> =>
    promisify(execFile)(bwrap, args, { env: {} }).then(() => undefined, getFirstErrorLine);
  const sandbox = [...AGENT_SANDBOX, '--', env];
  const failure = await runBubblewrap([...NAMESPACE_OPTIONS, '--', bwrap, ...sandbox]);
  isNestingKnownToWork = failure === undefined;
  return failure !== undefined && (await runBubblewrap(sandbox)) === undefined ? failure : undefined;
}

/** Returns the confinement level of a pane that starts now. */
export async function getConfinementLevel(settings: Settings): Promise<Confinement> {
  const { level, reason, hint } = await getConfinementSupport(settings);
  return { level, reason, hint };
}
