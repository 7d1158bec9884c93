/** The board shows this many characters of a task's text. The worker that claims it gets the full text. */
export const MAX_TITLE_LENGTH = 500;
/** The limit for a reason or a path. */
export const MAX_SHORT_TEXT_LENGTH = 1024;
/** A host's whole queue must fit in one message. */
export const MAX_OPEN_TASKS = 20_000;
/** The number of finished tasks that a host retains, and the maximum length of `completed`. */
export const MAX_FINISHED_TASKS = 1000;
export const MAX_DEPENDENCIES = 64;
/** Held or requested on one host. Each request is compared with every other. */
export const MAX_LOCKED_RESOURCES = 1024;
/** Prevents one linked host from using all of MAX_LOCKED_RESOURCES. */
export const MAX_RESOURCES_PER_HOST = 512;

/** These limits prevent one pane from filling the queue, claiming every task or holding every lock. */
export const MAX_TASKS_ADDED_PER_PANE = 1000;
export const MAX_CLAIMS_PER_PANE = 64;
export const MAX_RESOURCES_PER_PANE = 64;

/** Each heartbeat is stored and replicated. */
export const MIN_HEARTBEAT_MS = 100;
export const DEFAULT_PRIORITY = 5;
export const MAX_PRIORITY = 1_000_000;
