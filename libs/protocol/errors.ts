export const EXIT = {
  done: 0,
  failed: 1,
  usage: 2,
  unreachable: 3,
  denied: 4,
  partial: 5,
  timeout: 124,
  interrupted: 130,
} as const;

const EXIT_BY_CODE = {
  usage: EXIT.usage,
  config: EXIT.usage,
  not_found: EXIT.failed,
  ambiguous: EXIT.usage,
  name_in_use: EXIT.failed,
  not_running: EXIT.failed,
  not_answerable: EXIT.failed,
  busy: EXIT.failed,
  conflict: EXIT.failed,
  duplicate: EXIT.failed,
  locked: EXIT.failed,
  deadlock: EXIT.failed,
  limit: EXIT.failed,
  setup: EXIT.failed,
  unsupported: EXIT.failed,
  needs_confirmation: EXIT.usage,
  too_large: EXIT.failed,
  not_a_repository: EXIT.failed,
  git: EXIT.failed,
  storage: EXIT.failed,
  protocol: EXIT.failed,
  version: EXIT.failed,
  internal: EXIT.failed,
  disconnected: EXIT.unreachable,
  stopped: EXIT.unreachable,
  unreachable: EXIT.unreachable,
  needs_login: EXIT.unreachable,
  not_installed: EXIT.unreachable,
  host_key_unknown: EXIT.unreachable,
  host_key_changed: EXIT.unreachable,
  denied: EXIT.denied,
  timeout: EXIT.timeout,
} as const;

export type ErrorCode = keyof typeof EXIT_BY_CODE;

export interface ErrorBody {
  code: string;
  message: string;
  hint: string;
}

/** An error that the user can act on: `message` names the cause and `hint` the next step. */
export class FleetError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly hint: string,
  ) {
    super(message);
  }

  /** A newer peer may use codes that this version lacks. */
  static fromBody({ code, message, hint }: ErrorBody): FleetError {
    return new FleetError(Object.hasOwn(EXIT_BY_CODE, code) ? (code as ErrorCode) : 'internal', message, hint);
  }

  static from(error: unknown): FleetError {
    if (error instanceof FleetError) return error;
    const message = error instanceof Error ? error.message : String(error);
    if (['ENOSPC', 'EDQUOT'].includes(getErrno(error) ?? '')) {
      return new FleetError('storage', `the disk is full (${message})`, 'Free some space, then run the command again.');
    }
    return new FleetError(
      'internal',
      message,
      '`fleet daemon status` shows the path of the log, which may have details.',
    );
  }

  get exitCode(): number {
    return EXIT_BY_CODE[this.code];
  }

  toBody(): ErrorBody {
    return { code: this.code, message: this.message, hint: this.hint };
  }
}

export function getErrno(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}
