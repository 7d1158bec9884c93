import { CircleAlert, type LucideIcon } from 'lucide-react';
import type { ReactNode } from 'react';
import type { FleetError } from '#protocol/errors';
import { sanitizeLine } from '#protocol/text';
import { Button } from './button.tsx';

/** Selects the colors of an element with `data-tone`. */
export type Tone = 'neutral' | 'accent' | 'busy' | 'good' | 'warning' | 'bad';

/** Renders the backquoted parts of a message of fleet as code. */
export function MessageText({ text }: { text: string }): ReactNode {
  return sanitizeLine(text)
    .split('`')
    .map((part, index) => (index % 2 === 1 ? <code key={index}>{part}</code> : part));
}

/** The cause and the next step. */
export function ErrorText({ error }: { error: FleetError }): ReactNode {
  return (
    <p className="error-text">
      <strong>
        <MessageText text={error.message} />
      </strong>{' '}
      <MessageText text={error.hint} />
    </p>
  );
}

interface NoticeProps {
  tone: Tone;
  icon?: LucideIcon;
  action?: ReactNode;
  children: ReactNode;
}

export function Notice({ tone, icon: Icon = CircleAlert, action, children }: NoticeProps): ReactNode {
  return (
    <div className="notice" data-tone={tone} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon />
      <div>{children}</div>
      {action}
    </div>
  );
}

export function ErrorNotice({ error, onRetry }: { error: FleetError; onRetry?: () => void }): ReactNode {
  return (
    <Notice tone="bad" action={onRetry && <Button onClick={onRetry}>Try again</Button>}>
      <ErrorText error={error} />
    </Notice>
  );
}

interface EmptyStateProps {
  icon: LucideIcon;
  title: string;
  tone?: Tone;
  children?: ReactNode;
}

export function EmptyState({ icon: Icon, title, tone = 'neutral', children }: EmptyStateProps): ReactNode {
  return (
    <div className="empty-state">
      <span className="empty-state-icon" data-tone={tone}>
        <Icon />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

/** Placeholders, which appear only if loading takes noticeable time. */
export function Loading(): ReactNode {
  return (
    <div className="loading" role="status" aria-label="Loading">
      <div />
      <div />
      <div />
    </div>
  );
}
