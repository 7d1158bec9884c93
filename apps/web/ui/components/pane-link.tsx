import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { PaneSummary } from '#protocol/methods/inbox';

/** The path has the pane's id, so it never leads to a later pane of the same name. */
const getPanePath = ({ host, id }: Pick<PaneSummary, 'host' | 'id'>): string => `/panes/${host}/${id}`;

interface PaneLinkProps {
  pane: PaneSummary;
  className?: string;
  children: ReactNode;
}

export function PaneLink({ pane, className = '', children }: PaneLinkProps): ReactNode {
  return (
    <Link href={getPanePath(pane)} className={(isActive) => (isActive ? `${className} is-current` : className)}>
      {children}
    </Link>
  );
}
