import { structuredPatch } from 'diff';
import { FileDiff } from 'lucide-react';
import { type ReactNode, useMemo } from 'react';
import type { AgentEventOf } from '#protocol/conversation';
import { sanitizeLine, sanitizeLines } from '#protocol/text';

export type Edit = NonNullable<AgentEventOf<'tool_call'>['diffs']>[number];

/** Bounds the time of the comparison. A larger change is shown as one removal and one addition. */
const MAX_EDIT_LENGTH = 1000;
const LINE_KINDS: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'hunk' };

const splitLines = (text: string): string[] => (text === '' ? [] : text.replace(/\r?\n$/, '').split(/\r?\n/));

/** Returns the lines of a unified diff, without its file header. */
function toDiffLines({ patch, old_text, new_text }: Edit): string[] {
  if (patch !== undefined) return splitLines(patch.slice(Math.max(0, patch.search(/^@@/m))));
  const [before, after] = [splitLines(old_text ?? ''), splitLines(new_text ?? '')];
  const joinLines = (lines: string[]): string => lines.map((line) => `${line}\n`).join('');
  const options = { context: 3, maxEditLength: MAX_EDIT_LENGTH };
  const hunks = structuredPatch('', '', joinLines(before), joinLines(after), '', '', options)?.hunks;
  if (!hunks) return [...before.map((line) => `-${line}`), ...after.map((line) => `+${line}`)];
  return hunks.flatMap(({ lines }, index) => (index === 0 ? lines : ['@@', ...lines]));
}

/** One file's change in a tool call. */
export function EditDiff({ edit }: { edit: Edit }): ReactNode {
  const lines = useMemo(() => toDiffLines(edit), [edit]);
  const countLines = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length;
  return (
    <figure className="edit-diff">
      <figcaption>
        <FileDiff />
        <span>{sanitizeLine(edit.path)}</span>
        <span data-tone="good">+{countLines('+')}</span>
        <span data-tone="bad">−{countLines('-')}</span>
      </figcaption>
      <pre tabIndex={0}>
        {lines.map((line, index) => (
          <span key={index} data-kind={LINE_KINDS[line.charAt(0)]}>
            <span className="edit-diff-sign">{line.charAt(0)}</span>
            {sanitizeLines(line.slice(1))}
          </span>
        ))}
      </pre>
    </figure>
  );
}
