/** A command in backticks counts as one word, so that it can be copied. */
const WORDS = /(?:`[^`]*`|\S)+/g;

/** Wraps `text` between words to fit the terminal, starting at column `indent`. Piped output is not wrapped. */
export function wrapText(text: string, { columns }: { columns?: number }, indent = 0): string {
  if (!columns || indent + text.length <= columns) return text;
  const rows: string[] = [];
  for (const [word] of text.matchAll(WORDS)) {
    const last = rows.at(-1);
    if (last !== undefined && indent + last.length + 1 + word.length <= columns) rows[rows.length - 1] += ` ${word}`;
    else rows.push(word);
  }
  return rows.join(`\n${' '.repeat(indent)}`);
}
