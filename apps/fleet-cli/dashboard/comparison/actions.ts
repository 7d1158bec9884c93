import { describeUpdate, getShortName } from '#client/fan-text';
import { FleetError } from '#protocol/errors';
import type { CheckProgress, Comparison, ComparisonRow } from '#protocol/methods/verification';
import { formatCount } from '#protocol/text';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { parseCount } from '../../input/arguments.ts';
import type { DashboardContext } from '../components/page.ts';

/** Only the end of the output is shown. `fleet why` prints all of it. */
const MAX_OUTPUT_LENGTH = 16 * 1024;

/** Continues if the user leaves the comparison page. Resolves with undefined if the user cancels the dialog. */
export async function verifyFan(
  context: DashboardContext,
  { address, attempts }: Comparison,
  onProgress: (progress: CheckProgress[]) => void,
): Promise<Comparison | undefined> {
  const previousCheck = attempts.find(({ check }) => check !== null)?.check ?? undefined;
  const values = await context.showDialog({
    title: `Verify ${address}`,
    text: 'The check runs on the base and on a snapshot of each attempt.',
    fields: [
      {
        label: 'Check',
        value: previousCheck,
        placeholder: 'such as npm test; if empty, the fan’s own',
        isOptional: true,
      },
      { label: 'Runs', placeholder: 'if empty, until the result is clear', isOptional: true },
    ],
    confirmLabel: 'verify',
  });
  if (!values) return undefined;
  const [check, runs] = values;
  const command = !check || check === previousCheck ? undefined : [check];
  const repeat = runs ? parseCount(runs, 'Runs') : undefined;
  const params = { origin: getCallerOrigin(), fan: address, command, repeat };
  const verifying = context.overview.daemon.call('verify', params, onProgress);
  const verified = await context.trackProgress(`Verifying ${address}`, verifying);
  context.showSuccess(
    `Verified ${address}: ${verified.attempts.map((row) => `${getShortName(row.name)} ${row.verdict}`).join(', ')}`,
  );
  if (verified.errors[0]) context.showError(FleetError.fromBody(verified.errors[0]));
  return verified;
}

export async function showFailedRun(context: DashboardContext, { address }: ComparisonRow): Promise<void> {
  const params = { origin: getCallerOrigin(), attempt: address };
  const { output, output_of } = await context.overview.daemon.call('why', params);
  if (output === null) return context.showSuccess(`No run of ${address} has failed`);
  const title = `A failed run of ${output_of === 'base' ? 'the base' : address}`;
  await context.showDialog({ title, text: output.slice(-MAX_OUTPUT_LENGTH).trimEnd() || 'It printed nothing.' });
}

export async function keepAttempt(
  context: DashboardContext,
  { address, files, verdict }: ComparisonRow,
): Promise<void> {
  const text = `Its changes to ${formatCount(files.length, 'file')} come into your checkout, uncommitted. Its verdict is ${verdict}.`;
  if (!(await context.showDialog({ title: `Keep ${address}?`, text, confirmLabel: 'keep' }))) return;
  const keeping = context.overview.daemon.call('keep', { origin: getCallerOrigin(), attempt: address });
  await context.trackProgress(`Keeping ${address}`, keeping);
  context.showSuccess(`Kept ${address}: its changes are in your checkout`);
}

export async function updateAttempt(context: DashboardContext, { address }: ComparisonRow): Promise<void> {
  const text = 'It is rebased onto the HEAD of your checkout when its turn has ended. A conflict goes to its agent.';
  if (!(await context.showDialog({ title: `Update ${address}?`, text, confirmLabel: 'update' }))) return;
  const updating = context.overview.daemon.call('update', { origin: getCallerOrigin(), fan: address }, () => {});
  const { attempts, onto } = await context.trackProgress(`Updating ${address}`, updating);
  for (const attempt of attempts) {
    if (attempt.error) throw FleetError.fromBody(attempt.error);
    if (attempt.state === 'conflict')
      throw new FleetError('conflict', describeUpdate(attempt, onto), 'Resume its agent first.');
    context.showSuccess(describeUpdate(attempt, onto));
  }
}

export async function startReviewer(context: DashboardContext, { address }: Comparison): Promise<void> {
  const values = await context.showDialog({
    title: `Review ${address}`,
    text: 'An agent reads copies of the attempts. Its findings become comments.',
    fields: [{ label: 'Agent' }, { label: 'Instructions', isOptional: true }],
    confirmLabel: 'start',
  });
  if (!values) return;
  const [agent = '', instructions] = values;
  const starting = context.overview.daemon.call('review', {
    origin: getCallerOrigin(),
    fan: address,
    agent,
    instructions,
  });
  const reviewer = await context.trackProgress(`Starting a reviewer of ${address}`, starting);
  context.showSuccess([`Started ${reviewer.address}`, ...reviewer.notes].join('; '));
}
