import { randomBytes, randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import PQueue from 'p-queue';
import type { PaneLineage } from '#arbiter/spawning';
import type { Environment } from '#protocol/environment';
import { FleetError } from '#protocol/errors';
import { MAX_PANES_PER_HOST } from '#protocol/limits';
import { requireHeadlessProtocol, requireTui } from '../agents/launch.ts';
import { findEnclosingWorktree } from '../confinement/writable-worktree.ts';
import {
  recordProgramPid,
  terminateRun,
  launchRun,
  mayHaveOrphans,
  getStartupPhase,
  type RunDependencies,
} from './runs.ts';
import type { AdoptRun, KeeperCapability, RunListener, RunSnapshot, ToKeeperMessage } from '../keeper/messages.ts';
import { getImageDirectory, PaneFiles } from './pane-files.ts';
import type { Quarantine } from '../storage/stored-file.ts';
import { removeExpiredLedgers } from '../storage/usage-ledger.ts';
import type { Size } from '#terminal/screen';
import { Pane, type PaneDependencies } from './pane.ts';
import { type PaneSpec, paneSpecSchema } from '../storage/pane-spec.ts';

export type NewPane = Omit<PaneSpec, 'id' | 'createdAt' | 'conversation'> & { createdAt?: number };
export type ResumeOutcome = 'continued' | 'restarted' | 'already_running';

interface PanesDependencies extends RunDependencies, PaneDependencies {
  keeper: {
    adoptRuns(adopt: AdoptRun): Promise<void>;
    send(message: ToKeeperMessage): void;
    requireCapability(capability: KeeperCapability): void;
  };
  corruptFiles: Quarantine;
  onChange(id: string): void;
}

/** This host's panes, from their start to their removal. */
export class Panes {
  private readonly directory: string;
  private readonly byId = new Map<string, Pane>();
  private readonly starting = new Map<string, { spec: PaneSpec; launched: Promise<unknown> }>();
  /** Serializes the kills, resumes and removals of each pane. */
  private readonly operationQueues = new WeakMap<Pane, PQueue>();

  constructor(private readonly dependencies: PanesDependencies) {
    this.directory = join(dependencies.paths.state, 'panes');
  }

  all(): Pane[] {
    return [...this.byId.values()];
  }

  get(id: string): Pane | undefined {
    return this.byId.get(id);
  }

  findByName(name: string): Pane | undefined {
    return this.all().find(({ spec }) => spec.name === name);
  }

  hasName(name: string): boolean {
    return this.starting.has(name) || this.findByName(name) !== undefined;
  }

  /** For the spawn limits, which also count panes that are starting. */
  listLineages(): PaneLineage[] {
    const starting = [...this.starting.values()].filter(({ spec }) => !this.byId.has(spec.id));
    const all = [...this.all(), ...starting.map(({ spec }) => ({ spec, isAlive: true }))];
    return all.map(({ spec, isAlive }) => ({ spawnedBy: spec.spawnedBy, isAlive }));
  }

  /**
   * Loads the stored panes and replays the keeper's buffered events. Returns the panes that were running and no longer
   * have a PTY.
   */
  async recover(): Promise<Pane[]> {
    const { paths, log } = this.dependencies;
    removeExpiredLedgers(paths.state).catch(() => log.error('expired usage ledgers not removed'));
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    const directories = readdirSync(this.directory, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    const specs = directories.flatMap(({ name }) => this.openFiles(name).readSpec() ?? []);
    for (const spec of specs.sort((a, b) => a.createdAt - b.createdAt)) this.add(this.open(spec));

    const adopted = new Set<Pane>();
    await this.dependencies.keeper.adoptRuns((snapshot) => {
      const { pane, listener } = this.adopt(snapshot);
      adopted.add(pane);
      return { listener, seq: pane.run?.seq ?? 0 };
    });
    await Promise.all([...adopted].map(recordProgramPid));
    for (const pane of adopted) pane.driver.onRecovered();
    return this.all().filter((pane) => pane.isAlive && !adopted.has(pane));
  }

  /** The caller has checked, in this same tick or through its fan, that the name is free. */
  async start(request: NewPane, env: Environment, size?: Size): Promise<Pane> {
    if (this.byId.size + this.starting.size >= MAX_PANES_PER_HOST) {
      throw new FleetError('busy', `this host has ${MAX_PANES_PER_HOST} panes`, 'Remove some with `fleet rm`.');
    }
    const { worktree, spawnedBy, cwd, program } = request;
    const headless = request.headless || (program.type === 'command' && program.protocol !== undefined);
    const writable =
      worktree?.path ??
      (spawnedBy || request.review ? request.writable : findEnclosingWorktree(this.dependencies.paths, cwd));
    const spec = {
      ...request,
      writable,
      headless,
      id: randomBytes(8).toString('hex'),
      createdAt: request.createdAt ?? Date.now(),
      conversation: randomUUID(),
    };
    const pane = this.open(spec);
    const launched = this.launch(pane, { env, size, resume: false });
    this.starting.set(spec.name, { spec, launched });
    try {
      await launched;
      return pane;
    } catch (error) {
      await pane.files.remove();
      throw error;
    } finally {
      this.starting.delete(spec.name);
    }
  }

  /** If `headless` changes the pane's driver, an agent that is between turns is stopped first. */
  resume(pane: Pane, env: Environment, headless?: boolean): Promise<ResumeOutcome> {
    return this.runSerialized(pane, async () => {
      if (headless !== undefined && headless !== (pane.spec.headless ?? false)) await this.changeDriver(pane, headless);
      if (pane.spec.program.type === 'built-in') pane.driver.continueAgent();
      if (pane.isAlive) return 'already_running';
      // An agent that ignored SIGHUP when its terminal closed would otherwise share its directory with the new run.
      if (mayHaveOrphans(pane)) await terminateRun(pane);
      await pane.saver.saveNow();
      return (await this.launch(pane, { env, resume: true })) ? 'continued' : 'restarted';
    });
  }

  kill(pane: Pane): Promise<void> {
    return this.runSerialized(pane, async () => {
      await terminateRun(pane);
      await pane.monitors.agentEvents.readPendingRecords();
      // Killing a pane is a way to free disk space, so a failed save does not fail the kill.
      await pane.saver.flush();
    });
  }

  remove(pane: Pane): Promise<void> {
    return this.runSerialized(pane, async () => {
      if (pane.isAlive || mayHaveOrphans(pane)) await terminateRun(pane);
      await pane.dispose();
      await pane.files.remove();
      await rm(getImageDirectory(this.dependencies.paths, pane.spec.id), { recursive: true, force: true });
      this.byId.delete(pane.spec.id);
      this.dependencies.onChange(pane.spec.id);
    });
  }

  /** Returns the previous grants, once every starting pane that may have inherited them is listed. */
  changeGrants(pane: Pane, next: (held: string[]) => string[]): Promise<string[]> {
    return this.runSerialized(pane, async () => {
      const { spec, run } = pane;
      const before = spec.grants;
      const grants = next(before);
      await pane.files.writeSpec({ ...spec, grants });
      spec.grants = grants;
      if (run) this.dependencies.keeper.send({ type: 'note', run: run.id, note: spec });
      pane.publish();
      await Promise.allSettled([...this.starting.values()].map(({ launched }) => launched));
      return before;
    });
  }

  /** Loads an ended pane whose directory has been restored. */
  reopen(id: string): void {
    const spec = this.openFiles(id).readSpec();
    if (spec && !this.byId.has(id)) this.add(this.open(spec));
  }

  /** For a pane whose files may have been deleted. */
  async rewriteFiles(pane: Pane): Promise<void> {
    await pane.files.writeSpec(pane.spec);
    // A save that began before the deletion would record its blocks as stored.
    await pane.saver.flush();
    pane.files.forgetMissingBlocks();
    await pane.saver.saveNow();
  }

  private async changeDriver(pane: Pane, headless: boolean): Promise<void> {
    const { name, program } = pane.spec;
    if (headless) requireHeadlessProtocol(program);
    else requireTui(program);
    if (headless) this.dependencies.keeper.requireCapability('pipes');
    if (pane.isAlive && ['working', 'blocked'].includes(pane.view.state)) {
      const hint = `Wait for its turn to end, or run \`fleet kill ${name}\` first.`;
      throw new FleetError('busy', `${name} is ${pane.view.state}`, hint);
    }
    if (pane.isAlive) await terminateRun(pane);
    await pane.replaceDriver(headless);
  }

  private runSerialized<Result>(pane: Pane, task: () => Promise<Result>): Promise<Result> {
    const queue = this.operationQueues.get(pane) ?? new PQueue({ concurrency: 1 });
    this.operationQueues.set(pane, queue);
    return queue.add(() => {
      if (this.byId.has(pane.spec.id)) return task();
      throw new FleetError('not_found', `${pane.spec.name} has been removed`, '`fleet ls` lists the panes.');
    });
  }

  private launch(pane: Pane, options: { env: Environment; size?: Size; resume: boolean }): Promise<boolean> {
    const onStarted = (): void => {
      if (!this.byId.has(pane.spec.id)) this.add(pane);
    };
    return launchRun(pane, this.dependencies, { ...options, onStarted });
  }

  /** The keeper has a copy of each running pane's spec, so a pane survives the loss of its files. */
  private adopt(snapshot: RunSnapshot): { pane: Pane; listener: RunListener } {
    const spec = paneSpecSchema.parse(snapshot.note);
    let pane = this.byId.get(spec.id);
    // Passing the start conditions is stored, so an unstored run has not passed them yet. For a pane without files this
    // is unknown.
    const startupPhase = pane && getStartupPhase(pane, this.dependencies);
    if (!pane) {
      pane = this.add(this.open(spec));
      pane.files.writeSpec(spec).catch(() => this.dependencies.log.error({ pane: spec.id }, 'pane not saved'));
    }
    return { pane, listener: pane.driver.adopt(snapshot, startupPhase) };
  }

  private openFiles(id: string): PaneFiles {
    return new PaneFiles(join(this.directory, id), this.dependencies.corruptFiles);
  }

  private open(spec: PaneSpec): Pane {
    return new Pane(spec, this.openFiles(spec.id), this.dependencies, () => this.all());
  }

  private add(pane: Pane): Pane {
    const notifyChange = (): void => this.dependencies.onChange(pane.spec.id);
    this.byId.set(pane.spec.id, pane.on('changed', notifyChange));
    notifyChange();
    return pane;
  }
}
