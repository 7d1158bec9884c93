import './form-dialog.css';
import type { LucideIcon } from 'lucide-react';
import { type ComponentProps, type ReactNode, useEffect, useId, useRef, useState } from 'react';
import { FleetError } from '#protocol/errors';
import { sanitizeLine } from '#protocol/text';
import { Button } from './button.tsx';
import { ErrorNotice } from './feedback.tsx';
import { showToast, useAction } from './toast.tsx';

/** The trimmed value of each field by its name. An empty field and an unchecked box are absent. */
export type FormValues = Partial<Record<string, string>>;

interface FormProps {
  title: string;
  submitLabel: string;
  /** The dialog closes when this resolves, unless it resolves with false. A rejection is shown in the dialog. */
  onSubmit: (values: FormValues) => unknown;
  children: ReactNode;
}

/** A modal form, which is open while it is rendered. */
export function FormDialog({
  title,
  submitLabel,
  onSubmit,
  onClose,
  children,
}: FormProps & { onClose: () => void }): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [error, setError] = useState<FleetError>();
  const { run, isPending } = useAction();
  useEffect(() => dialog.current?.showModal(), []);
  const submitForm = async (form: HTMLFormElement): Promise<void> => {
    const values: FormValues = {};
    new FormData(form).forEach((value, name) => (values[name] = (value as string).trim() || undefined));
    setError(undefined);
    try {
      if ((await onSubmit(values)) !== false) dialog.current?.close();
    } catch (cause) {
      // The user may have closed the dialog in the meantime.
      (dialog.current ? setError : showToast)(FleetError.from(cause));
    }
  };
  return (
    <dialog ref={dialog} className="form-dialog" aria-labelledby={titleId} onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          run(() => submitForm(event.currentTarget));
        }}
      >
        <h2 id={titleId}>{sanitizeLine(title)}</h2>
        {children}
        {error && <ErrorNotice error={error} />}
        <div className="row form-dialog-actions">
          <Button onClick={() => dialog.current?.close()}>{isPending ? 'Close' : 'Cancel'}</Button>
          <Button type="submit" variant="primary" disabled={isPending}>
            {submitLabel}
          </Button>
        </div>
      </form>
    </dialog>
  );
}

type DialogButtonProps = FormProps &
  Pick<ComponentProps<typeof Button>, 'variant' | 'disabled'> & { label: string; icon?: LucideIcon };

/** A button that opens a `FormDialog`. */
export function DialogButton({ label, icon, variant, disabled, ...form }: DialogButtonProps): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <>
      <Button {...{ icon, variant, disabled }} aria-haspopup="dialog" onClick={() => setIsOpen(true)}>
        {label}
      </Button>
      {isOpen && <FormDialog {...form} onClose={() => setIsOpen(false)} />}
    </>
  );
}

export function Field({ label, children }: { label: string; children: ReactNode }): ReactNode {
  return (
    <label className="form-field">
      <span>{label}</span>
      {children}
    </label>
  );
}

/** A field for one line that is not prose, such as a name or a command. */
export function TextField({ label, ...props }: ComponentProps<'input'> & { label: string }): ReactNode {
  return (
    <Field label={label}>
      <input className="input" autoCapitalize="off" autoComplete="off" spellCheck={false} {...props} />
    </Field>
  );
}

export function CheckboxField({ label, name }: { label: string; name: string }): ReactNode {
  return (
    <label className="choice">
      <input type="checkbox" name={name} />
      {label}
    </label>
  );
}
