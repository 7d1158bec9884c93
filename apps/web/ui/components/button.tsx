import type { LucideIcon } from 'lucide-react';
import type { ComponentProps, ReactNode } from 'react';

interface ButtonProps extends ComponentProps<'button'> {
  variant?: 'primary' | 'secondary' | 'ghost' | 'danger';
  icon?: LucideIcon;
}

export function Button({ variant = 'secondary', icon: Icon, className, children, ...props }: ButtonProps): ReactNode {
  return (
    <button type="button" className={`button ${className ?? ''}`} data-variant={variant} {...props}>
      {Icon && <Icon />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...props }: ButtonProps & { icon: LucideIcon; label: string }): ReactNode {
  return <Button variant="ghost" className="icon-button" aria-label={label} title={label} {...props} />;
}
