import type { ReactNode } from 'react';

interface ScreenProps {
  title: string;
  subtitle?: ReactNode;
  actions?: ReactNode;
  /** `narrow` is a reading column, and `wide` takes the window's width. Both scroll. `fill` scrolls nothing itself. */
  layout?: 'narrow' | 'wide' | 'fill';
  children: ReactNode;
}

/** The frame of every screen: its only `h1`, and its content. */
export function Screen({ title, subtitle, actions, layout = 'narrow', children }: ScreenProps): ReactNode {
  return (
    // A region that scrolls has to be focusable, so that the keyboard can scroll it.
    <div className="screen" data-layout={layout} tabIndex={layout === 'fill' ? undefined : 0}>
      <header className="screen-header">
        <div>
          <h1>{title}</h1>
          {subtitle && <div className="screen-subtitle">{subtitle}</div>}
        </div>
        {actions && <div className="row">{actions}</div>}
      </header>
      <div className="screen-content">{children}</div>
    </div>
  );
}
