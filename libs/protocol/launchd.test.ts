import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startInGuiDomain } from './launchd.ts';

const READ_PLIST = 'import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], "rb"))))';

/** Starts a job through a launchctl that runs it as launchd would, if the user has a desktop login. */
function startJob({ session, hasDesktopLogin }: { session: string; hasDesktopLogin: boolean }) {
  const state = mkdtempSync(join(tmpdir(), 'fleet <&> '));
  onTestFinished(() => rmSync(state, { recursive: true }));
  const crashLog = join(state, 'crash.log');
  const verbs: string[] = [];
  const launchctl = (verb: string, domain?: string, path?: string) => {
    verbs.push(verb);
    if (verb === 'managername') return `${session}\n`;
    if (verb !== 'bootstrap' || !hasDesktopLogin || domain !== `gui/${process.getuid!()}`) return undefined;
    const job = JSON.parse(execFileSync('python3', ['-c', READ_PLIST, path!], { encoding: 'utf8' }));
    expect(job).toMatchObject({ RunAtLoad: true, AbandonProcessGroup: true });
    const [program, ...args] = job.ProgramArguments;
    return execFileSync(program, args, { env: job.EnvironmentVariables, encoding: 'utf8' });
  };
  const job = { command: ['/bin/sh', '-c', 'echo "$0 in $FLEET_HOME" >&2', 'the keeper'], env: { FLEET_HOME: state } };
  return { isStarted: startInGuiDomain(job, { state, crashLog }, launchctl), verbs, state, crashLog };
}

test('from an ssh session, the keeper starts in the desktop login, with its variables and its crash log', () => {
  const { isStarted, verbs, state, crashLog } = startJob({ session: 'Background', hasDesktopLogin: true });
  expect([isStarted, verbs]).toEqual([true, ['managername', 'bootout', 'bootstrap']]);
  expect(readFileSync(crashLog, 'utf8')).toBe(`the keeper in ${state}\n`);
});

test('inside the desktop login, or without one, the caller has to start the keeper', () => {
  expect(startJob({ session: 'Aqua', hasDesktopLogin: true })).toMatchObject({
    isStarted: false,
    verbs: ['managername'],
  });
  expect(startJob({ session: 'Background', hasDesktopLogin: false }).isStarted).toBe(false);
});
