import { StringDecoder } from 'node:string_decoder';
import type { OpenRequest } from '#arbiter/status-schema';
import type { RequestAnswer } from '../../agents/channel.ts';

/** An escape sequence, a line end, one control character, or a run of text. */
const KEY = /\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)|\r\n|[\0-\x1f\x7f]|[^\0-\x1f\x7f]+/g;
const INCOMPLETE_SEQUENCE = /\x1b\[[0-?]{0,16}$/;
const PASTE_START = '\x1b[200~';
const PASTE_END = '\x1b[201~';
const BACKSPACE = /^[\x7f\b]$/;
const CTRL_C = '\x03';
const CTRL_U = '\x15';
const CTRL_W = '\x17';

export type EditorAction = { type: 'submit'; text: string } | { type: 'interrupt' };

/** Edits a draft at its end. A line end in a bracketed paste is text, and any other submits the draft. */
export class LineEditor {
  private readonly decoder = new StringDecoder();
  private incompleteSequence = '';
  private isPasting = false;

  constructor(private readonly maxLength: number) {}

  applyKeys(previousDraft: string, bytes: Buffer): { draft: string; actions: EditorAction[] } {
    const input = this.incompleteSequence + this.decoder.write(bytes);
    this.incompleteSequence = INCOMPLETE_SEQUENCE.exec(input)?.[0] ?? '';
    const actions: EditorAction[] = [];
    let draft = previousDraft;
    for (const key of input.slice(0, input.length - this.incompleteSequence.length).match(KEY) ?? []) {
      if (key === PASTE_START || key === PASTE_END) this.isPasting = key === PASTE_START;
      else if (/^[\r\n]/.test(key) && this.isPasting) draft += '\n';
      else if (/^[\r\n]/.test(key)) {
        if (draft.trim() !== '') actions.push({ type: 'submit', text: draft });
        draft = '';
      } else if (key === CTRL_C || key === CTRL_U) {
        if (key === CTRL_C && draft === '') actions.push({ type: 'interrupt' });
        // This also ends a paste whose viewer has disconnected.
        [draft, this.isPasting] = ['', false];
      } else if (BACKSPACE.test(key)) draft = draft.slice(0, /[\udc00-\udfff]/.test(draft.at(-1) ?? '') ? -2 : -1);
      else if (key === CTRL_W) draft = draft.slice(0, draft.trimEnd().lastIndexOf(' ') + 1);
      else if (!/^[\0-\x08\n-\x1f]/.test(key)) draft += key;
    }
    // One character more than the limit remains, so that a truncated draft is refused and never sent.
    return { draft: draft.slice(0, this.maxLength + 1), actions };
  }
}

/** Returns undefined unless each of the comma-separated numbers in `line` is that of a choice. */
function selectChoices(line: string, choices: string[] = []): string[] | undefined {
  const labels = line.split(',').map((part) => (/^\s*\d+\s*$/.test(part) ? choices[Number(part) - 1] : undefined));
  return labels.every((label) => label !== undefined) ? labels : undefined;
}

/** `lines` are those entered since `request` opened. Returns undefined if they are not a complete answer. */
export function parseAnswer({ questions, choices }: OpenRequest, lines: string[]): RequestAnswer | undefined {
  if (questions) {
    if (lines.length < questions.length) return undefined;
    const answers = questions.map((question, index) => {
      const line = lines[index] ?? '';
      const labels = selectChoices(line, question.choices);
      return labels && (question.is_multiple || labels.length === 1) ? labels : [line];
    });
    return { type: 'answers', answers };
  }
  const line = lines.at(-1)?.trim() ?? '';
  if (/^y(es)?$/i.test(line)) return { type: 'approve' };
  const denial = /^no?(?:[\s,]+([^]*))?$/i.exec(line);
  if (denial) return { type: 'deny', reason: denial[1] };
  const [label, ...otherLabels] = selectChoices(line, choices) ?? [];
  return label !== undefined && otherLabels.length === 0 ? { type: 'choice', label } : undefined;
}
