// Chooses the programs that the daemon runs outside confinement. A confined pane can write to the directories that the
// user added to PATH, so a program there counts only if it has not changed since before the first confined command.
import { existsSync, lstatSync, mkdirSync, statSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { computeDigest } from '#protocol/digest';
import { shellQuote } from '#protocol/text';
import { findProgram } from './find-program.ts';
import { isReplaceable, tracePath } from './path-trace.ts';
import { tryCall } from './try-call.ts';

/** The programs of which the user's own version is preferred to the system's. */
const PINNED_PROGRAMS = ['git', 'git-lfs', 'ssh', 'ssh-keygen', 'gpg', 'bwrap'];

export interface ProgramChoice {
  name: string;
  /** The first trusted program of that name on PATH. */
  trusted: string | undefined;
  /** The first program of that name on PATH, if it is not trusted. */
  skipped: string | undefined;
}

/** Whether a pane could change the file at `path`, or a symbolic link on the way to it. */
function isRedirectable(path: string): boolean {
  const { realPath, links } = tracePath(path);
  return [realPath, ...links.map((link) => dirname(link))].some(isReplaceable);
}

/** Returns a path to the program at `path` that a pane cannot redirect, unless a pane may have written the program. */
function resolveIfTrusted(path: string, trustedAt: number): string | undefined {
  const { realPath, links } = tracePath(path);
  if (![realPath, ...links.map((link) => dirname(link))].some(isReplaceable)) return path;
  if (!isReplaceable(realPath) && basename(realPath) === basename(path)) return realPath;
  // No process can set a ctime.
  const isUnchanged = (entry: string): boolean =>
    !isReplaceable(entry) || (lstatSync(entry, { throwIfNoEntry: false })?.ctimeMs ?? 0) < trustedAt;
  return [realPath, ...links].every(isUnchanged) ? realPath : undefined;
}

/** Every program is trusted without `trustedAt` (ms). */
export function chooseProgram(name: string, searchPath: string, trustedAt = Infinity): ProgramChoice {
  let skipped: string | undefined;
  for (const directory of searchPath.split(':').filter(isAbsolute)) {
    // The first test is the cheaper one: it throws no exception for a missing file.
    const candidate = existsSync(join(directory, name)) ? findProgram(name, '/', directory) : undefined;
    const trusted = candidate && resolveIfTrusted(candidate, trustedAt);
    if (trusted) return { name, trusted, skipped };
    skipped ??= candidate;
  }
  return { name, trusted: undefined, skipped };
}

export function choosePrograms(searchPath: string, trustedAt: number | undefined): ProgramChoice[] {
  return PINNED_PROGRAMS.map((name) => chooseProgram(name, searchPath, trustedAt));
}

/** By timestamp file. Deleting the state directory must not make the programs that a pane has written trusted. */
const lastTimestamps = new Map<string, number>();

export class TrustedPrograms {
  /** Its modification time is the time up to which programs are trusted. Absent until the first confined command. */
  readonly timestampFile: string;

  /** Read-only for panes. Each subdirectory holds programs that the daemon has chosen. */
  readonly programsDirectory: string;

  constructor(stateDirectory: string) {
    this.programsDirectory = join(stateDirectory, 'bin', 'programs');
    this.timestampFile = join(stateDirectory, 'programs-trusted-at');
  }

  get trustedAt(): number | undefined {
    const stats = statSync(this.timestampFile, { throwIfNoEntry: false });
    if (stats) lastTimestamps.set(this.timestampFile, stats.mtimeMs);
    return lastTimestamps.get(this.timestampFile);
  }

  /** To be called before a confined command starts. */
  recordConfinement(): void {
    // Fails if the file exists, or if the disk is full. The next command then tries again.
    tryCall(() => writeFileSync(this.timestampFile, '', { flag: 'wx', mode: 0o600 }));
  }

  /** Writes the last timestamp that this process has read to a recreated state directory. */
  restoreTimestamp(): void {
    const timestampMs = lastTimestamps.get(this.timestampFile);
    if (timestampMs === undefined) return;
    this.recordConfinement();
    // Fails if the disk is full, or the directory was deleted again.
    tryCall(() => utimesSync(this.timestampFile, timestampMs / 1000, timestampMs / 1000));
  }

  describeSkipped(path: string): { message: string; hint: string } {
    return {
      message: `fleet does not run ${path}, because it changed after a confined pane had started`,
      hint: `If you installed it yourself, run \`touch ${shellQuote(this.timestampFile)}\`. Otherwise delete it.`,
    };
  }

  /**
   * Returns a PATH with the trusted programs first, then the directories that no pane can write, then the others. The
   * order, and not a check before each exec, is what keeps a pane from racing the daemon.
   */
  restrictPath(searchPath: string): string {
    const { trustedAt } = this;
    if (trustedAt === undefined) return searchPath;
    const directories = searchPath.split(':').filter(isAbsolute);
    const [first = '', ...others] = directories;
    if (dirname(resolve(first)) === this.programsDirectory)
      return `${resolve(first)}:${this.restrictPath(others.join(':'))}`;
    const replaceable = directories.filter(isRedirectable);
    const fixed = directories.filter((directory) => !replaceable.includes(directory));
    if (replaceable.length === 0) return fixed.join(':');
    return [this.linkPrograms(choosePrograms(searchPath, trustedAt)), ...fixed, ...replaceable].join(':');
  }

  /** Returns a directory, read-only for panes, that holds a link to each trusted program. */
  private linkPrograms(choices: ProgramChoice[]): string {
    const directory = join(this.programsDirectory, computeDigest(JSON.stringify(choices)).slice(0, 16));
    try {
      mkdirSync(directory, { recursive: true, mode: 0o700 });
      for (const { name, trusted, skipped } of choices) {
        const path = join(directory, name);
        if (existsSync(path)) continue;
        if (trusted) symlinkSync(trusted, path);
        else if (skipped) writeFileSync(path, this.buildRefusalScript(skipped), { mode: 0o700 });
      }
    } catch {
      // The disk is full. The system's programs still come first.
    }
    return directory;
  }

  private buildRefusalScript(skipped: string): string {
    const { message, hint } = this.describeSkipped(skipped);
    return `#!/bin/sh\nprintf '%s\\n' ${shellQuote(`${message}. ${hint}`)} >&2\nexit 126\n`;
  }
}
