import { getShortName, getWarnings } from '#client/fan-text';
import type { Comparison, ComparisonRow, Verdict } from '#protocol/methods/verification';
import type { TextStyle } from './style.ts';
import type { StyledText } from './table.ts';

const VERDICT_TEXT_STYLES: Partial<Record<Verdict, TextStyle>> = {
  fixed: 'green',
  passing: 'cyan',
  needs_review: 'yellow',
  suspect: 'yellow',
  failing: 'red',
};

export function toVerdictCell({ verdict, checking }: ComparisonRow): StyledText {
  return checking && verdict === 'unverified'
    ? { text: 'checking', textStyle: 'dim' }
    : { text: verdict, textStyle: VERDICT_TEXT_STYLES[verdict] };
}

/** Omits the reason for an ordinary pass or failure, which the table already shows. */
function getNotes(row: ComparisonRow): string[] {
  const { verdict, reason, flags } = row;
  const isPlain =
    verdict !== 'passing' &&
    (verdict !== 'unverified' || /^(no check|it is being)/.test(reason) || flags.includes(reason));
  const more = flags.length > 2 ? ` (and ${flags.length - 2} more)` : '';
  const shown = flags.slice(0, 2).map((flag, index) => (index === 1 ? flag + more : flag));
  return [...(isPlain ? [] : [reason]), ...shown, ...getWarnings(row)];
}

/** Returns each distinct note, prefixed with the attempts that it applies to. The text is untrusted. */
export function formatNotes({ attempts }: Comparison): string[] {
  const namesByNote = new Map<string, string[]>();
  for (const row of attempts) {
    for (const note of getNotes(row)) namesByNote.set(note, [...(namesByNote.get(note) ?? []), getShortName(row.name)]);
  }
  return [...namesByNote].map(([note, names]) => `${names.join(', ')}: ${note}`);
}
