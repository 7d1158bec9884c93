/** Latin, Greek, Cyrillic, punctuation, arrows, box drawing and the dashboard's own symbols. */
const NARROW = /^[ -~\u00a0-\u00ac\u00ae-\u02ff\u0370-\u0482\u2010-\u2027\u2039\u203a\u2190-\u22ff\u2500-\u25fc✓✗]*$/;

/** Whether every character is printable and one cell wide in any terminal, so that no Unicode tables are needed. */
export const isNarrow = (text: string): boolean => NARROW.test(text);
