import { once } from 'node:events';
import { describeSettings, getAttemptErrors, requestFan, type UnconfirmedSettings } from '#client/fan-request';
import { FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { PaneSummary } from '#protocol/methods/inbox';
import { formatCount } from '#protocol/text';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { isYes } from '../../input/terminal.ts';
import type { DashboardContext } from '../components/page.ts';
import type { PendingOperation, PendingOperations } from './pending-operations.ts';
import { getFanKey } from './rows.ts';

/** The prefix of a pane's message after a failed setup. */
const SETUP_FAILURE_PREFIX = 'did not start';

/** This dialog opens unexpectedly, so it requires a typed answer: a single stray key must not confirm. */
async function confirmSettings(context: DashboardContext, settings: UnconfirmedSettings): Promise<boolean> {
  const [answer] =
    (await context.showDialog({
      title: 'Run this for each attempt?',
      text: [`${settings.path} is new or has changed.`, '', ...describeSettings(settings)].join('\n'),
      fields: [{ label: 'Answer', placeholder: 'yes or no' }],
      confirmLabel: 'answer',
    })) ?? [];
  return isYes(answer ?? '');
}

/** Starts fans, and tracks each until its setup has finished. */
export class FanLauncher {
  /** Prefills the next dialog. The prompt is kept only if the fan did not start. */
  private lastInputs = { prompt: '', agents: '', hosts: '', check: '' };

  constructor(
    private readonly context: DashboardContext,
    private readonly pendingOperations: PendingOperations,
  ) {}

  /** Call in advance: the keys that follow `f` must reach the dialog, so it cannot wait for a response. */
  loadDefaultAgents(): void {
    void this.context.overview.client
      ?.call('settings', {})
      .then(({ defaultAgents = [] }) => (this.lastInputs.agents ||= defaultAgents.join(',')))
      .catch(() => {});
  }

  async promptAndStart(): Promise<void> {
    const { context, lastInputs } = this;
    const values = await context.showDialog({
      title: 'Start a fan',
      text: `Each agent gets a worktree of ${process.cwd()}`,
      fields: [
        { label: 'Prompt', value: lastInputs.prompt, placeholder: 'such as: fix the flaky test' },
        { label: 'Agents', value: lastInputs.agents, placeholder: 'such as claude,codex,gemini' },
        {
          label: 'Hosts',
          value: lastInputs.hosts,
          placeholder: 'such as local,build; if empty, this one',
          isOptional: true,
        },
        { label: 'Check', value: lastInputs.check, placeholder: 'such as npm test; may stay empty', isOptional: true },
      ],
      confirmLabel: 'start',
    });
    if (!values) return;
    const [prompt = '', agents = '', hosts = '', check = ''] = values;
    const inputs = (this.lastInputs = { prompt, agents, hosts, check });
    const operation = this.pendingOperations.begin('fan', prompt);
    try {
      const params = {
        origin: getCallerOrigin(),
        prompt,
        agents,
        hosts: hosts || undefined,
        check: check || undefined,
      };
      const started = await requestFan(context.overview.daemon, params, {
        onProgress: (text) => operation.reportProgress(text),
        confirm: (settings) => confirmSettings(context, settings),
      });
      if (!started) return operation.rollBack();
      this.lastInputs = { ...inputs, prompt: '' };
      await this.waitForSetup(started, operation);
    } catch (error) {
      this.lastInputs = inputs;
      operation.rollBack(error, 'The fan failed');
    }
  }

  /** Throws if no attempt starts its agent. */
  private async waitForSetup(started: Result<'fan'>, operation: PendingOperation): Promise<void> {
    const { context } = this;
    const { fan, attempts, notes } = started;
    const errors = getAttemptErrors(started);
    const launched = attempts.filter(({ error }) => !error);
    const getPanes = (): PaneSummary[] =>
      [...context.overview.panes.values()].filter((pane) =>
        launched.some(({ name, host }) => name === pane.name && host === pane.host),
      );
    while (getPanes().length < launched.length) await once(context.overview.events, 'change');
    if (launched[0]) operation.complete(getFanKey(launched[0].host, fan));
    context.redraw();
    while (getPanes().some(({ prelude }) => prelude)) await once(context.overview.events, 'change');

    for (const { address, alive, message } of getPanes()) {
      if (alive || !message?.startsWith(SETUP_FAILURE_PREFIX)) continue;
      errors.push(
        new FleetError('setup', `${address} ${message}`, 'Its pane has the output, and R there tries again.'),
      );
    }
    if (errors.length === attempts.length) throw errors[0];
    if (errors[0]) context.showError(errors[0]);
    else context.showSuccess([`Started ${fan}, with ${formatCount(attempts.length, 'attempt')}`, ...notes].join('; '));
  }
}
