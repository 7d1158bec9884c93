import { formatAge } from '#protocol/duration';
import { sanitizeLine } from '#protocol/text';
import type { HostDocument } from '#protocol/views';
import { formatLines } from './print.ts';
import { createStyler, type TextStyle } from './style.ts';
import type { Cell } from './table.ts';
import { wrapText } from './wrap.ts';

const STATE_TEXT_STYLES: Record<string, TextStyle> = {
  blocked: 'yellow',
  error: 'red',
  alert: 'red',
  done: 'green',
  working: 'cyan',
};

export function toStateCell(state: string, ...details: (string | null | false | undefined)[]): Cell {
  const detail = details.filter(Boolean).join(', ');
  return { text: detail ? `${state} (${detail})` : state, textStyle: STATE_TEXT_STYLES[state] };
}

/** Returns one line for each host whose rows may be outdated. */
export function formatStaleHosts(hosts: HostDocument[]): string {
  const style = createStyler(process.stdout);
  const formatHost = ({ name, stale_since, reason }: HostDocument): string | false => {
    if (stale_since === null) return false;
    const text = `${name} has been stale for ${formatAge(stale_since)}${reason ? `: ${reason}` : ''}`;
    return style('yellow', wrapText(sanitizeLine(text), process.stdout));
  };
  return formatLines(...hosts.map(formatHost));
}
