import { type ChildProcessWithoutNullStreams, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import type { BoardDocument } from '#protocol/board-document';
import { Connection } from '#protocol/connection';
import { DuplexTransport } from '#protocol/duplex-transport';
import type { Result } from '#protocol/methods';
import type { Inbox } from '#protocol/methods/inbox';
import { resolvePaths } from '#protocol/paths';
import { shellQuote } from '#protocol/text';
import type { ItemDocument, PaneDocument } from '#protocol/views';

export const DIST = fileURLToPath(new URL('../../dist', import.meta.url));

export interface CommandResult {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string | Buffer;
}

/** A host with its own home directory, environment and daemon. All of them are removed when the test ends. */
export class TestHost {
  /** The path contains a space, so that every test covers quoting. */
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), 'fleet test-')));
  readonly home = join(this.root, 'home');
  readonly bin = join(this.root, 'bin');
  readonly fleetHome = join(this.root, 'fleet');
  readonly env: Record<string, string> = {
    HOME: this.home,
    FLEET_HOME: this.fleetHome,
    PATH: `${this.bin}:/usr/bin:/bin`,
    TMPDIR: join(this.root, 'tmp'),
    TERM: 'xterm-256color',
    LANG: 'C.UTF-8',
    SHELL: '/bin/bash',
  };
  cwd = this.home;
  private connection: Connection | undefined;
  private readonly children = new Set<ChildProcessWithoutNullStreams>();
  /**
   * The last value that each pending wait received. It is printed on failure, because a timeout does not show where the
   * test stopped.
   */
  private readonly pendingWaits = new Map<string, string>();

  constructor() {
    for (const directory of [this.home, this.bin, this.fleetHome, this.env.TMPDIR!]) mkdirSync(directory);
    symlinkSync(process.execPath, join(this.bin, 'node'));
    symlinkSync(join(DIST, 'fleet.cjs'), join(this.bin, 'fleet'));
    symlinkSync(join(DIST, 'fleet-hostd.cjs'), join(this.bin, 'fleet-hostd'));
    this.writeFile('home/.gitconfig', '[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n');
    onTestFinished(({ task }) => {
      if (task.result?.state === 'fail')
        for (const description of this.pendingWaits) console.error(description.join(', and last saw:\n'));
      return this.dispose();
    });
  }

  /** Creates a host whose cwd is a repository of `files`, with `agents` configured by `configureScriptAgents`. */
  static createWithProject(agents: Record<string, string>, files?: Record<string, string>): TestHost {
    const host = new TestHost();
    host.createRepository(files);
    host.configureScriptAgents(agents);
    return host;
  }

  /** `path` is relative to `root`. Returns the absolute path. */
  writeFile(path: string, content: string | Buffer, mode = 0o644): string {
    const file = join(this.root, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content, { mode });
    return file;
  }

  writeConfig(toml: string): void {
    this.writeFile('fleet/config.toml', toml);
  }

  /** Configures agents that each run a shell script, with the prompt as `$1`. */
  configureScriptAgents(scripts: Record<string, string>): void {
    const formatEntry = ([name, script]: [string, string]) =>
      `[agents.${name}]\ncommand = ${JSON.stringify(['sh', '-c', script, 'sh', '{prompt}'])}\n`;
    this.writeConfig(Object.entries(scripts).map(formatEntry).join('\n'));
  }

  /** Creates a repository with one commit, and sets `cwd` to it. */
  createRepository(files: Record<string, string> = { 'README.md': 'hello\n' }, name = 'my project'): string {
    for (const [path, content] of Object.entries(files)) this.writeFile(join('home', name, path), content);
    this.cwd = join(this.home, name);
    for (const args of [['init'], ['add', '.'], ['commit', '-m', 'First']]) this.runGit(...args);
    return this.cwd;
  }

  runGit(...args: string[]): string {
    return execFileSync('git', args, { cwd: this.cwd, env: this.env, encoding: 'utf8', stdio: 'pipe' });
  }

  spawn(command: string[], { cwd = this.cwd, env }: RunOptions = {}): ChildProcessWithoutNullStreams {
    // Detached, so that the child cannot access the terminal that runs the tests.
    const child = spawn(command[0]!, command.slice(1), { cwd, env: { ...this.env, ...env }, detached: true });
    this.children.add(child.on('exit', () => this.children.delete(child)));
    child.stdin.on('error', () => {});
    return child;
  }

  async exec(command: string[], options: RunOptions = {}): Promise<CommandResult> {
    const child = this.spawn(command, options);
    child.stdin.end(options.stdin);
    const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => stream.setEncoding('utf8').toArray());
    const [code] = (await once(child, 'close')) as [number | null];
    return { code, stdout: (await stdout!).join(''), stderr: (await stderr!).join('') };
  }

  runFleet(...args: string[]): Promise<CommandResult> {
    return this.exec(['fleet', ...args]);
  }

  /** Runs a fleet command and returns its stdout. Throws if the exit code is not 0. */
  async runOrThrow(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.runFleet(...args);
    if (code !== 0) throw new Error(`fleet ${args.join(' ').slice(0, 300)} exited with ${code}: ${stderr}`);
    return stdout;
  }

  // oxlint-disable-next-line typescript/no-explicit-any
  async runJson<Document = any>(...args: string[]): Promise<Document> {
    return JSON.parse(await this.runOrThrow('--json', ...args)) as Document;
  }

  /** Starts a pane that runs a shell script. */
  async startPane(name: string, script: string, ...flags: string[]): Promise<void> {
    await this.runOrThrow('run', '--name', name, ...flags, '--', 'bash', '-c', script);
  }

  /** Runs `script` in a pane until it exits, and returns its output. */
  async runInPane(name: string, script: string, ...flags: string[]): Promise<string> {
    await this.startPane(name, script, '--size', '250x50', ...flags);
    await this.runOrThrow('wait', name, '--until', 'exit');
    return this.runOrThrow('peek', name, '--lines', '1000');
  }

  async listPanes(): Promise<PaneDocument[]> {
    return (await this.runJson<Result<'ls'>>('ls')).panes;
  }

  async getPane(name: string): Promise<PaneDocument> {
    const pane = (await this.listPanes()).find((each) => each.name === name);
    if (!pane) throw new Error(`there is no pane ${name}`);
    return pane;
  }

  async listInboxItems(): Promise<ItemDocument[]> {
    return (await this.runJson<Inbox>('inbox')).items;
  }

  /** For a polling loop: while the daemon runs, this starts no process. Otherwise it runs the command `method`. */
  async queryDaemon<Name extends 'ls' | 'inbox'>(method: Name): Promise<Result<Name>> {
    this.connection ??= new Connection(new DuplexTransport(connect(resolvePaths(this.env).socket)), { side: 'dialer' });
    try {
      return (await this.connection.open({ method, params: {} }).waitForResult()) as Result<Name>;
    } catch {
      this.connection?.close();
      this.connection = undefined;
      return this.runJson(method);
    }
  }

  getDaemonStatus(): Promise<Result<'daemon.status'>> {
    return this.runJson('daemon', 'status');
  }

  /** Returns the lines of the pane's scrollback and screen. */
  async readHistory(name: string): Promise<string[]> {
    return (await this.runJson('peek', name, '--lines', '20000')).lines;
  }

  /** Resolves with the first inbox that satisfies `predicate`. */
  waitForInbox(predicate: (inbox: Inbox) => unknown): Promise<Inbox> {
    return this.waitForDocument('inbox', predicate);
  }

  waitForBoard(predicate: (board: BoardDocument) => unknown): Promise<BoardDocument> {
    return this.waitForDocument('status', predicate);
  }

  /** Resolves with the pane's output once it matches `expected`. */
  async waitForText(pane: string, expected: string | RegExp): Promise<string> {
    const child = this.spawn(['fleet', 'peek', pane, '--follow', '--lines', '1000']);
    const description = `waited for ${expected} in ${pane}`;
    let text = '';
    for await (const chunk of child.stdout.setEncoding('utf8')) {
      this.pendingWaits.set(description, (text += chunk as string));
      if (typeof expected === 'string' ? !text.includes(expected) : !expected.test(text)) continue;
      this.pendingWaits.delete(description);
      child.kill();
      return text;
    }
    throw new Error(`${pane} never printed ${expected}:\n${text}`);
  }

  /** A `--via` prefix that runs its command in this host's environment. */
  get via(): string {
    const variables = Object.entries(this.env).map(([name, value]) => shellQuote(`${name}=${value}`));
    return `env -i ${variables.join(' ')} sh -c`;
  }

  /** Creates a second host, and links this one to it with `--via`. */
  async linkHost(name = 'build'): Promise<TestHost> {
    const other = new TestHost();
    await this.runOrThrow('host', 'add', name, '--via', other.via);
    return other;
  }

  private async waitForDocument<Document>(
    command: string,
    predicate: (document: Document) => unknown,
  ): Promise<Document> {
    const child = this.spawn(['fleet', command, '--watch', '--json']);
    const description = `waited for ${String(predicate)}`;
    for await (const line of createInterface(child.stdout)) {
      this.pendingWaits.set(description, line);
      const document = JSON.parse(line) as Document;
      if (!predicate(document)) continue;
      this.pendingWaits.delete(description);
      child.kill();
      return document;
    }
    throw new Error(`the watch of ${command} ended`);
  }

  private async dispose(): Promise<void> {
    for (const child of this.children) child.kill('SIGKILL');
    this.connection?.close();
    this.cwd = this.root;
    // Otherwise a link from another test host could restart the daemon.
    await rm(join(this.bin, 'fleet-hostd'), { force: true });
    await this.runFleet('daemon', 'stop', '--kill-panes');
    // A git or shell process may still write after SIGHUP. Unlike rmSync, `rm` lists the directory again on each retry.
    await rm(this.root, { recursive: true, force: true, maxRetries: 8 });
  }
}
