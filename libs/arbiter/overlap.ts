import type { ChangedLines } from '#protocol/methods/cleanup';

export interface OverlapCandidate {
  /** Unique across all hosts. */
  key: string;
  address: string;
  /** The pane's host if it is remote. That host compares its own panes with each other. */
  remoteHost: string | undefined;
  footprint: ChangedLines;
}

const MAX_LISTED_ITEMS = 3;

function findCommonLocations(own: ChangedLines, other: ChangedLines): string[] {
  const others = new Map(other.files.map((file) => [file.path, file]));
  return own.files.flatMap(({ path, isWhole, marks }) => {
    const otherFile = others.get(path);
    if (!otherFile) return [];
    if (isWhole || otherFile.isWhole) return [path];
    const keys = new Set(otherFile.marks.map(([, key]) => key));
    const [line] = marks.find(([, key]) => keys.has(key)) ?? [];
    return line === undefined ? [] : [`${path}:${line}`];
  });
}

function formatList(items: string[], separator: string): string {
  const suffix = items.length > MAX_LISTED_ITEMS ? ` and ${items.length - MAX_LISTED_ITEMS} more` : '';
  return `${items.slice(0, MAX_LISTED_ITEMS).join(separator)}${suffix}`;
}

/** Returns an alert message, by key, for each candidate that changes the same lines as a candidate of another fan. */
export function buildOverlapMessages(candidates: OverlapCandidate[]): Map<string, string> {
  const messages = new Map<string, string>();
  for (const own of candidates) {
    const isComparable = ({ footprint, remoteHost }: OverlapCandidate): boolean =>
      footprint.repository === own.footprint.repository &&
      footprint.fan !== own.footprint.fan &&
      (remoteHost === undefined || remoteHost !== own.remoteHost);
    const overlaps = candidates.filter(isComparable).flatMap((other) => {
      const locations = findCommonLocations(own.footprint, other.footprint);
      return locations.length > 0 ? [`${other.address} (${formatList(locations, ', ')})`] : [];
    });
    if (overlaps.length > 0) messages.set(own.key, `changes the same lines as ${formatList(overlaps.sort(), '; ')}`);
  }
  return messages;
}
