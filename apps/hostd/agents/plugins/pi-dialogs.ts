import { randomUUID } from 'node:crypto';
import type { AgentEvent } from '#protocol/conversation';
import type { RequestAnswer } from '../channel.ts';
import { convertDialog, getDialogResult } from '../pi-events.ts';
import type { PiDialog } from '../pi-records.ts';
import type { DialogOptions, UserInterface } from './pi-api.ts';

type DialogResult = ReturnType<typeof getDialogResult>;

/** Lets fleet answer the dialogs that extensions show in the TUI. The first answer closes a dialog. */
export class ExtensionDialogs {
  private readonly openDialogs = new Map<string, { dialog: PiDialog; close(result: DialogResult): void }>();
  private readonly wrappedInterfaces = new WeakSet<UserInterface>();

  constructor(private readonly post: (event: AgentEvent) => void) {}

  /** All extensions share `ui`. An editor dialog has no abort signal, so it cannot be closed from here. */
  wrapInterface(ui: UserInterface): void {
    if (this.wrappedInterfaces.has(ui)) return;
    this.wrappedInterfaces.add(ui);
    const original = { ...ui };
    ui.select = (title, options, settings) =>
      this.showDialog({ method: 'select', title, options }, settings, (own) => original.select(title, options, own));
    ui.confirm = (title, message, settings) =>
      this.showDialog({ method: 'confirm', title, message }, settings, (own) => original.confirm(title, message, own));
    ui.input = (title, hint, settings) =>
      this.showDialog({ method: 'input', title }, settings, (own) => original.input(title, hint, own));
  }

  /** Returns false if the dialog has already closed. */
  answerDialog(id: string, answer: RequestAnswer): boolean {
    const open = this.openDialogs.get(id);
    open?.close(getDialogResult(open.dialog, answer));
    return open !== undefined;
  }

  cancelAll(): void {
    for (const id of this.openDialogs.keys()) this.answerDialog(id, { type: 'deny' });
  }

  private async showDialog<Result extends DialogResult>(
    content: Omit<PiDialog, 'id'>,
    settings: DialogOptions | undefined,
    show: (settings: DialogOptions) => Promise<Result>,
  ): Promise<Result> {
    const id = randomUUID();
    const dialog = { id, ...content };
    const controller = new AbortController();
    let answered: { result: DialogResult } | undefined;
    const close = (result: DialogResult): void => {
      this.openDialogs.delete(id);
      answered = { result };
      controller.abort();
    };
    this.openDialogs.set(id, { dialog, close });
    this.post(convertDialog(dialog));
    try {
      const signal = AbortSignal.any([controller.signal, ...(settings?.signal ? [settings.signal] : [])]);
      const result = await show({ ...settings, signal });
      return answered ? (answered.result as Result) : result;
    } finally {
      // The daemon records the outcome of its own answer.
      if (this.openDialogs.delete(id)) this.post({ type: 'request_resolved', id, outcome: 'closed' });
    }
  }
}
