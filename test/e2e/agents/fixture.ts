/* oxlint-disable vitest/no-standalone-expect -- the tests call these methods */
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, vi } from 'vitest';
import type { Inbox } from '#protocol/methods/inbox';
import type { ItemDocument, PaneDocument } from '#protocol/views';
import { TestHost } from '../../support/test-host.ts';
import { installRealAgents, type MockModel, startTestModel } from '../../support/real-agents.ts';
import { Tmux } from '../../support/tmux.ts';
import type { AgentDescription } from './description.ts';

/** Shorter than the test timeout, so that a failed wait can report the pane's screen. */
const POLL_OPTIONS = { timeout: 90_000, interval: 150 };

const SCRIPTS = {
  'hold.sh': 'until [ -e "$1" ]; do sleep 0.1; done\n',
  'fail.sh': 'echo broken; exit 3\n',
};

function collectStrings(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(collectStrings) : [];
}

/** One real agent in a repository on its own test host, connected to the mock model. */
export class AgentFixture {
  /** The pane that the methods below act on. */
  pane = 'job';
  /** Every item that has been in the inbox since `watchInbox`, by id. */
  readonly seenItems = new Map<string, ItemDocument>();
  private terminal: Tmux | undefined;

  private constructor(
    readonly agent: AgentDescription,
    readonly host: TestHost,
    readonly model: MockModel,
  ) {}

  static async open(agent: AgentDescription, { trusted = true } = {}): Promise<AgentFixture> {
    const model = await startTestModel();
    const host = new TestHost();
    const repository = host.createRepository(SCRIPTS);
    installRealAgents(host, model, trusted ? [repository] : []);
    agent.prepare?.(host);
    return new AgentFixture(agent, host, model);
  }

  async startAgent(prompt: string, pane = 'job'): Promise<void> {
    this.pane = pane;
    const command = ['fleet', 'run', '--name', pane, '--agent', this.agent.name, '-'];
    expect(await this.host.exec(command, { stdin: prompt })).toMatchObject({ code: 0 });
  }

  async watchInbox(): Promise<void> {
    const lines = createInterface(this.host.spawn(['fleet', 'inbox', '--watch', '--json']).stdout);
    lines.on('line', (line) => {
      for (const item of (JSON.parse(line) as Inbox).items) this.seenItems.set(item.id, item);
    });
    await once(lines, 'line');
  }

  /** Returns the stdout of `fleet send`. */
  sendPrompt(text: string): Promise<string> {
    return this.host.runOrThrow('send', this.pane, text);
  }

  /** Waits until the pane in `fleet ls` matches `expected`, and returns it. */
  expectPane(expected: object): Promise<PaneDocument> {
    return this.waitUntil(async () => {
      const pane = (await this.host.queryDaemon('ls')).panes.find(({ address }) => address === this.pane);
      expect(pane).toMatchObject(expected);
      return pane!;
    });
  }

  /** Waits for an inbox item of the pane that matches `expected`, and returns it. */
  expectItem(expected: object): Promise<ItemDocument> {
    const matcher = expect.objectContaining({ address: this.pane, ...expected });
    return this.waitUntil(async () => {
      const { items } = await this.host.queryDaemon('inbox');
      expect(items).toContainEqual(matcher);
      return items.find((item) => matcher.asymmetricMatch(item))!;
    });
  }

  /** Waits for a turn to end with `finalMessage`. */
  async expectTurnDone(finalMessage: string): Promise<void> {
    await this.expectPane({ state: 'done', message: finalMessage, activity: null, source: this.agent.sources.turn });
  }

  /**
   * Resumes the older of two conversations in one directory. Returns how often each prompt occurs in the next model
   * request.
   */
  async resumeFirstOfTwo(buildPrompt: (pane: string) => string): Promise<{ first: number; second: number }> {
    for (const pane of ['first', 'second']) {
      await this.startAgent(`${buildPrompt(pane)} SAY<<${pane} done>>`, pane);
      await this.expectTurnDone(`${pane} done`);
      await this.host.runOrThrow('kill', pane);
    }
    this.pane = 'first';
    expect(await this.host.runOrThrow('resume', 'first')).toContain('earlier conversation');
    await this.expectPane({ state: 'idle' });
    await this.sendPrompt('SAY<<went on>>');
    await this.expectTurnDone('went on');
    return {
      first: this.countInModelRequest(buildPrompt('first')),
      second: this.countInModelRequest(buildPrompt('second')),
    };
  }

  /** Attaches, waits for `expectedText`, presses `keys`, and detaches once the pane is neither working nor blocked. */
  async pressKeys(expectedText: string | RegExp, keys: string[]): Promise<void> {
    const terminal = (this.terminal ??= await Tmux.open(this.host));
    await terminal.enterLine(`clear; fleet attach ${this.pane}`);
    await terminal.waitForScreen(expectedText);
    for (const key of keys) await terminal.pressKeys(key);
    await this.expectPane({ state: expect.not.stringMatching(/working|blocked/) });
    await terminal.pressKeys('C-\\', 'd');
    await terminal.waitForScreen(/detached from.*\n\$/);
  }

  /** Counts the occurrences of `text` in the latest model request, which contains the whole conversation. */
  countInModelRequest(text: string): number {
    return collectStrings(this.model.turns.at(-1)).join('\0').split(text).length - 1;
  }

  hasFile(file: string): boolean {
    return existsSync(join(this.host.cwd, file));
  }

  /** Makes `sh hold.sh NAME` exit. */
  releaseHold(name: string): void {
    writeFileSync(join(this.host.cwd, name), '');
  }

  async waitUntil<Result>(check: () => Result | Promise<Result>): Promise<Result> {
    try {
      return await vi.waitFor(check, POLL_OPTIONS);
    } catch (error) {
      const { stdout } = await this.host.runFleet('peek', this.pane);
      (error as Error).message += `\n${this.pane} shows:\n${stdout.replace(/\n{3,}/g, '\n\n')}`;
      throw error;
    }
  }
}

/** Merges `settings` into a JSON file under the home directory, one level deep. Returns the file's path. */
export function addSettings(host: TestHost, file: string, settings: Record<string, object>): string {
  const path = join(host.home, file);
  const merged = JSON.parse(readFileSync(path, 'utf8'));
  for (const [key, value] of Object.entries(settings)) merged[key] = { ...merged[key], ...value };
  writeFileSync(path, JSON.stringify(merged));
  return path;
}
