/** Covers a jump host and two slow login shells. */
export const DIAL_TIMEOUT_MS = 20_000;
/**
 * The user may have to sign in with a browser, confirm on a phone, or wait for a batch queue. Ctrl-C cancels earlier.
 */
export const INTERACTIVE_DIAL_TIMEOUT_MS = 120_000;
/** Far more than any rc file prints. Beyond this, the remote program is assumed not to be fleet. */
export const MAX_LOGIN_OUTPUT_BYTES = 256 * 1024;
/**
 * A link has its own faster heartbeat. ssh keepalives queue behind bulk data, so a short interval would close slow
 * connections.
 */
export const KEEPALIVE_INTERVAL_MS = 60_000;
export const MAX_UNANSWERED_KEEPALIVES = 3;
/** Each hop's command is quoted inside the next one, so its length roughly triples per hop. */
export const MAX_JUMPS = 5;
/** Node's default of 250 ms would abandon a distant host's first address before its response arrives. */
export const NEXT_ADDRESS_AFTER_MS = 2000;
/** How long to wait for the exit status and stderr after stdout ends. Another process may keep them open. */
export const EXIT_STATUS_TIMEOUT_MS = 1000;
/** A reason must fit in the output of `fleet host ls`. */
export const MAX_REASON_CHARS = 400;
export const MAX_REASON_LINES = 3;
/** The delay between SIGTERM and SIGKILL. */
export const KILL_GRACE_MS = 2000;
