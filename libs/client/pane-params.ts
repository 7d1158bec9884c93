import type { PaneRef } from '#protocol/methods';

/** Identifies a pane in a request. The `id` prevents a match with a newer pane of the same name. */
export interface PaneParams {
  host: string;
  pane: string;
  id: string;
}

export const toPaneParams = ({ host, name, id }: Omit<PaneRef, 'address'>): PaneParams => ({ host, pane: name, id });
