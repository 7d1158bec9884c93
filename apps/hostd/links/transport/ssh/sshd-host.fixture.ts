import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { type Sshd, startSshd } from '../../../../../test/support/sshd.ts';
import type { Prompter } from '../dial-context.ts';
import { dialInTest, type FakeHost, createFakeHost, type TestDialOptions } from '../../fake-host.fixture.ts';

export interface SshdHost extends Sshd, FakeHost {
  /** Dials with `directives` overriding those in the generated client config. */
  dial(directives?: string[], options?: Partial<TestDialOptions>): ReturnType<typeof dialInTest>;
}

/** Returns `answers` in order, and records the prompts in `asked`. */
export function createPrompter(...answers: string[]): Prompter & { asked: Parameters<Prompter['ask']>[0][] } {
  const asked: Parameters<Prompter['ask']>[0][] = [];
  return { asked, ask: (question) => Promise.resolve(answers[asked.push(question) - 1] ?? 'an answer too many') };
}

/** Starts a fake host behind sshd, with the ssh alias `box`. */
export async function startSshdHost(serverConfig: string[] = []): Promise<SshdHost> {
  const host = createFakeHost();
  const sshd = await startSshd({ ...host, alias: 'box', serverConfig });
  onTestFinished(() => sshd.stop());
  const defaults = readFileSync(sshd.sshConfig, 'utf8').split('\n').slice(1);
  const getKeyword = (line: string): string | undefined => line.trim().split(' ')[0];
  return {
    ...host,
    ...sshd,
    dial(directives = [], { env, ...options } = {}) {
      const remaining = defaults.filter((line) => !directives.map(getKeyword).includes(getKeyword(line)));
      const sshConfig = join(host.dir, `ssh's 100% config`);
      writeFileSync(sshConfig, ['Host box', ...directives, 'Host *', ...remaining].join('\n'));
      return dialInTest({ destination: 'box', sshConfig }, { env: { ...host.env, ...env }, ...options });
    },
  };
}
