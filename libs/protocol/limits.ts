const KIB = 1024;
const MIB = 1024 * KIB;

// Connections

/** A larger frame is rejected from its header, so this is the most that a peer can make a reader buffer. */
export const MAX_FRAME_BYTES = MIB;
/** Small enough that one chunk delays a key by about 0.1 s at 2 Mbit/s. */
export const MAX_CHUNK_BYTES = 32 * KIB;
/** The bytes that one stream may have in flight before its reader returns credit. */
export const STREAM_WINDOW_BYTES = 256 * KIB;
/** Chunks up to this size (keys, status changes) are sent before bulk data on a congested transport. */
export const URGENT_CHUNK_BYTES = 2 * KIB;
/** A caller sends only keys and small requests on a stream. */
export const MAX_CALLER_MESSAGE_BYTES = 64 * KIB;
/** The largest response: a pane's whole scrollback, or every pane of a large fleet. */
export const MAX_RESPONSE_MESSAGE_BYTES = 64 * MIB;
/** Enough for one wait and one viewer on each of 512 panes over one link. */
export const MAX_STREAMS = 1024;
/** A peer that sends requests and reads no responses is disconnected when this much is buffered for it. */
export const MAX_UNREAD_BYTES = 32 * MIB;
/** A peer that never sends `hello` must not keep a connection open. */
export const HANDSHAKE_TIMEOUT_MS = 10_000;

// Panes

/** Linux rejects an argument of 128 KiB, and the first prompt is passed as one argument. */
export const MAX_PROMPT_BYTES = 120 * KIB;
/** An image that is attached to a prompt. A phone's photo fits. */
export const MAX_IMAGE_BYTES = 20_000_000;
/** Each retry is a turn that the user pays for and does not see. */
export const MAX_CHECK_RETRIES = 20;
/** The flagged edits that are stored for one attempt. Each assessment reads the file of each. */
export const MAX_SUSPECT_EDITS = 50;
/** Names become directories, ref names and table columns. */
export const MAX_NAME_LENGTH = 64;
/** Larger than any real terminal; bounds the emulator's memory. */
export const MAX_COLS = 1000;
export const MAX_ROWS = 500;
export const DEFAULT_HISTORY_LINES = 10_000;
export const MAX_HISTORY_LINES = 200_000;

/** Follow-ups that wait for one agent's turn to end. */
export const MAX_QUEUED_PROMPTS = 32;

// Status reports: the limits of OSC 7501

export const MAX_STATUS_RECORDS = 256;
export const MAX_STATUS_KEY_BYTES = 16;
export const MAX_STATUS_APP_BYTES = 32;
export const MAX_STATUS_ID_BYTES = 128;
export const MAX_STATUS_TITLE_BYTES = 192;
export const MAX_STATUS_MESSAGE_BYTES = 2048;

// Hosts

/** Bounds the size of a linked host's replica. */
export const MAX_PANES_PER_HOST = 4096;
/** Settings are written by hand, so a larger file is a mistake. */
export const MAX_CONFIG_BYTES = 64 * KIB;

// Fans

/** More attempts than this cannot be compared on one screen. */
export const MAX_ATTEMPTS = 8;
/**
 * An untracked file is copied into every worktree and stored in git permanently, which is rarely intended for a larger
 * one.
 */
export const MAX_UNTRACKED_FILE_BYTES = 50 * MIB;
/** A check is not meant to detect failures that need more runs than this. */
export const MAX_CHECK_REPEAT = 1000;
/** The most test names in one list of a check's result. More failing tests than this have one cause. */
export const MAX_LISTED_TESTS = 200;
