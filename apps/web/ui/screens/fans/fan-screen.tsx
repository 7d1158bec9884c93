import './fans.css';
import { FlaskConical } from 'lucide-react';
import { type ReactNode, useEffect, useEffectEvent, useState } from 'react';
import { useParams } from 'wouter';
import { formatUsage } from '#arbiter/usage';
import { parseAddress } from '#protocol/address';
import { FleetError } from '#protocol/errors';
import { MAX_CHECK_REPEAT } from '#protocol/limits';
import type { PaneSummary } from '#protocol/methods/inbox';
import type { CheckProgress, ComparisonRow } from '#protocol/methods/verification';
import { sanitizeLine } from '#protocol/text';
import { ErrorNotice, Loading } from '../../components/feedback.tsx';
import { DialogButton, type FormValues, TextField } from '../../components/form-dialog.tsx';
import { Screen } from '../../components/screen.tsx';
import { useAction } from '../../components/toast.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useQuery } from '../../connection/hooks.ts';
import { useHasFullAccess, useOverview } from '../../connection/session.ts';
import { AttemptCard } from './attempt-card.tsx';
import { AttemptPanel } from './attempt-panel.tsx';
import { Changes } from './changes.tsx';
import { useSettingsConfirmation } from './settings-confirmation.tsx';

/** A check that ends with the same verdict causes no event, so the comparison is polled while one runs. */
const CHECK_POLL_MS = 3000;

export function FanScreen(): ReactNode {
  const { address } = useParams<{ address: string }>();
  const { host, name: fan } = parseAddress(address);
  const panes = useOverview().panes.filter((pane) => pane.fan === fan);
  const revision = panes.map(({ id, state, since, verdict }) => `${id} ${state} ${since} ${verdict}`).join();
  const { data: comparison, error, reload } = useQuery('compare', { fan: address }, revision);
  const hasFullAccess = useHasFullAccess();
  const verifying = useAction();
  const [progress, setProgress] = useState<CheckProgress[]>([]);
  const [confirm, confirmationDialog] = useSettingsConfirmation();
  const [selectedName, setSelectedName] = useState<string>();

  const attempts = comparison?.attempts ?? [];
  const selected = attempts.find(({ name }) => name === selectedName) ?? attempts[0];
  // A new ranking must not change the attempt that an open dialog acts on.
  if (selected && selected.name !== selectedName) setSelectedName(selected.name);
  const previousCheck = attempts.find(({ check }) => check !== null)?.check ?? undefined;
  const findPane = (row: ComparisonRow): PaneSummary | undefined =>
    panes.find((pane) => pane.name === row.name && pane.host === row.host);

  const pollComparison = useEffectEvent(reload);
  useEffect(() => {
    if (!comparison?.attempts.some(({ checking }) => checking)) return undefined;
    const timer = setTimeout(() => pollComparison(), CHECK_POLL_MS);
    return () => clearTimeout(timer);
  }, [comparison]);

  const verifyFan = async ({ check, runs }: FormValues): Promise<void> => {
    const command = !check || check === previousCheck ? undefined : [check];
    const params = { fan: address, command, repeat: runs ? Number(runs) : undefined, canConfirm: true };
    try {
      let result = await daemon.call('verify', params, setProgress);
      while (result.unconfirmed && (await confirm(result.unconfirmed)))
        result = await daemon.call('verify', { ...params, confirmed: result.unconfirmed.digest }, setProgress);
      if (result.errors[0]) throw FleetError.fromBody(result.errors[0]);
    } finally {
      setProgress([]);
      reload();
    }
  };
  const verifyButton = (
    <DialogButton
      label={verifying.isPending ? 'Verifying…' : 'Verify'}
      icon={FlaskConical}
      disabled={verifying.isPending}
      title={`Verify ${address}`}
      submitLabel="Verify"
      onSubmit={(values) => verifying.run(() => verifyFan(values))}
    >
      <p className="muted">The check runs on the base and on a snapshot of each attempt.</p>
      <TextField label="Check" name="check" defaultValue={previousCheck} placeholder="If empty, the fan’s own" />
      <TextField
        label="Runs"
        name="runs"
        type="number"
        min={1}
        max={MAX_CHECK_REPEAT}
        placeholder="If empty, until the result is clear"
      />
    </DialogButton>
  );
  const facts = comparison && [
    `Against ${comparison.base.label}`,
    previousCheck && `checked with ${previousCheck}`,
    formatUsage(comparison),
  ];
  return (
    <Screen
      title={address}
      layout="wide"
      subtitle={facts ? sanitizeLine(facts.filter(Boolean).join(' · ')) : '\u00a0'}
      actions={hasFullAccess && comparison && verifyButton}
    >
      {confirmationDialog}
      {error ? <ErrorNotice error={error} onRetry={reload} /> : !comparison && <Loading />}
      {selected && (
        <>
          <div className="attempt-cards">
            {attempts.map((row) => (
              <AttemptCard
                key={row.name}
                row={row}
                pane={findPane(row)}
                progress={progress}
                isSelected={row === selected}
                onSelect={() => setSelectedName(row.name)}
              />
            ))}
          </div>
          <div key={selected.name} className="stack">
            <AttemptPanel row={selected} pane={findPane(selected)} onChange={reload} />
            <Changes
              row={selected}
              others={attempts.filter((row) => row !== selected)}
              host={host}
              revision={revision}
            />
          </div>
        </>
      )}
    </Screen>
  );
}
