import { type ReactNode, useState } from 'react';
import { describeSettings } from '#client/fan-request';
import type { Result } from '#protocol/methods';
import { sanitizeLine, sanitizeLines } from '#protocol/text';
import { FormDialog } from '../../components/form-dialog.tsx';

type Settings = NonNullable<Result<'verify'>['unconfirmed']>;

/** Returns a function that asks whether a repository's settings may run, and its dialog. */
export function useSettingsConfirmation(): [confirm: (settings: Settings) => Promise<boolean>, dialog: ReactNode] {
  const [prompt, setPrompt] = useState<{ settings: Settings; resolve: (isConfirmed: boolean) => void }>();
  const dialog = prompt && (
    <FormDialog
      key={prompt.settings.digest}
      title="Run this for each attempt?"
      submitLabel="Allow"
      onSubmit={() => prompt.resolve(true)}
      onClose={() => {
        prompt.resolve(false);
        setPrompt(undefined);
      }}
    >
      <p className="muted">{sanitizeLine(prompt.settings.path)} is new or has changed.</p>
      <pre className="code-block" tabIndex={0}>
        {sanitizeLines(describeSettings(prompt.settings).join('\n'))}
      </pre>
    </FormDialog>
  );
  return [(settings) => new Promise((resolve) => setPrompt({ settings, resolve })), dialog];
}
