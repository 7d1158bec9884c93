import { LoaderCircle, Plus } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { useLocation } from 'wouter';
import { getAttemptErrors, requestFan } from '#client/fan-request';
import { formatCount, sanitizeLine } from '#protocol/text';
import { Notice } from '../../components/feedback.tsx';
import { DialogButton, Field, type FormValues, TextField } from '../../components/form-dialog.tsx';
import { showToast } from '../../components/toast.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useQuery } from '../../connection/hooks.ts';
import { useSettingsConfirmation } from './settings-confirmation.tsx';

/** A fan's other hosts list it too, with `from HOST` instead of the repository's path. */
export const isOnOriginHost = ({ repository }: { repository: string }): boolean => repository.startsWith('/');

function FanFields(): ReactNode {
  const fans = useQuery('fans', {}).data?.fans.filter(isOnOriginHost);
  const repositories = [...new Set(fans?.map(({ repository }) => repository))];
  const installedAgents = useQuery('host.agents', {}).data?.agents ?? [];
  const [repository, setRepository] = useState<string>();
  return (
    <>
      <Field label="Prompt">
        <textarea className="input" name="prompt" rows={4} placeholder="Fix the flaky test" required />
      </Field>
      <TextField
        label="Repository"
        name="cwd"
        list="repositories"
        placeholder="~/src/app"
        value={repository ?? repositories[0] ?? ''}
        onFocus={({ target }) => setRepository(target.value)}
        onChange={({ target }) => setRepository(target.value)}
        required
      />
      <datalist id="repositories">
        {repositories.map((path) => (
          <option key={path} value={path} />
        ))}
      </datalist>
      <TextField label="Agents" name="agents" placeholder={installedAgents.join(',') || 'claude,codex,gemini'} />
      <TextField label="Hosts (optional)" name="hosts" placeholder="local,build" />
      <TextField label="Check (optional)" name="check" placeholder="npm test" />
    </>
  );
}

export function StartFanButton(): ReactNode {
  const [, navigate] = useLocation();
  const [progress, setProgress] = useState<string>();
  const [confirm, confirmationDialog] = useSettingsConfirmation();
  const startFan = async ({ prompt = '', cwd, agents, hosts, check }: FormValues): Promise<boolean> => {
    setProgress('starting');
    const params = { prompt, cwd, agents, hosts, check };
    const started = await requestFan(daemon, params, { onProgress: setProgress, confirm }).finally(() =>
      setProgress(undefined),
    );
    if (!started) return false;
    const summary = `Started ${started.fan}, with ${formatCount(started.attempts.length, 'attempt')}`;
    showToast(getAttemptErrors(started)[0] ?? sanitizeLine([summary, ...started.notes].join('; ')));
    navigate(`/fans/${started.address}`);
    return true;
  };
  return (
    <>
      <DialogButton
        label="New fan"
        icon={Plus}
        variant="primary"
        title="Start a fan"
        submitLabel="Start"
        onSubmit={startFan}
      >
        <FanFields />
        {progress && (
          <Notice tone="busy" icon={LoaderCircle}>
            {sanitizeLine(progress)}
          </Notice>
        )}
      </DialogButton>
      {confirmationDialog}
    </>
  );
}
