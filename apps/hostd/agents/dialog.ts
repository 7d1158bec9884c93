import type { BlockKind, DialogState } from '#arbiter/screen-state';
import { CHECKBOX, type Menu } from './menu.ts';

/** The wording matches Claude Code's own reports, so that the inbox is consistent across agents. */
export const TRUST_MESSAGE = 'trust this folder';

const BOX_DRAWING = /[\u2500-\u257f]/g;

export const trimTrailingRows = (lines: string[]): string[] => lines.slice(0, lines.findLastIndex(Boolean) + 1);

export function findRowIndexes(rows: string[], pattern: RegExp): number[] {
  return rows.flatMap((row, index) => (pattern.test(row) ? [index] : []));
}

/** Joins wrapped rows into one line. */
export function unwrapRows(rows: string[]): string {
  return rows.join(' ').replace(/\s+/g, ' ').trim();
}

export function createDialogState(message: string, kind?: BlockKind, choices?: string[]): DialogState {
  return addChoices({ source: 'screen', shows: 'dialog', ...(kind && { kind }), message }, choices);
}

/** Dialogs with fixed wording, and the inbox message for each. */
export type KnownDialogs = [text: RegExp, message: string, kind?: BlockKind][];

/** Returns the first entry of `known` that matches one of `rows`. */
export function matchKnownDialog(known: KnownDialogs, rows: string[]): DialogState | undefined {
  const match = known.find(([text]) => rows.some((row) => text.test(row)));
  return match && createDialogState(match[1], match[2]);
}

export function createApprovalState(tool: string, subject: string[]): DialogState {
  const detail = unwrapRows(subject);
  return createDialogState(detail ? `approve ${tool}: ${detail}` : `approve ${tool}`, 'permission');
}

/** After several questions, the answers have to be confirmed together. */
export const REVIEW_HEADING = /^Review your answers:?$/;

export function createQuestionState(text: string[], choices: string[]): DialogState {
  const message = `answer: ${unwrapRows(text)}${choices.length > 0 ? ` (${choices.join(' · ')})` : ''}`;
  // `answer` cannot select several choices of one question.
  return createDialogState(message, 'question', choices.some((label) => CHECKBOX.test(label)) ? [] : choices);
}

export function addChoices(dialog: DialogState, choices: string[] = []): DialogState {
  return choices.length > 0 ? { ...dialog, choices } : dialog;
}

/** Returns the screen state of a dialog whose wording fleet does not recognize. */
export function describeMenu({ text, labels }: Menu): DialogState {
  const message = unwrapRows(text.map((row) => row.replace(BOX_DRAWING, ' ')));
  return createDialogState(message || 'choose an option', undefined, labels);
}

/** Returns the first sequence of non-blank rows. */
export function getFirstParagraph(rows: string[]): string[] {
  const text = rows.slice(rows.findIndex((row) => row.trim() !== ''));
  const end = text.findIndex((row) => row.trim() === '');
  return end === -1 ? text : text.slice(0, end);
}
