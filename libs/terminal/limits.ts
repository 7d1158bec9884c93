const KIB = 1024;
const MIB = 1024 * KIB;

/** A wide character needs two cells. */
export const MIN_COLS = 2;

/** Enough for an SGR that sets three true colors and every attribute. A longer CSI is dropped. */
export const MAX_CSI_BYTES = 256;
/** The limit of xterm.js; tmux accepts 24. */
export const MAX_CSI_PARAMETERS = 32;
/** Above every mode number and screen size, and far from overflowing. */
export const MAX_CSI_VALUE = 65_535;
/** The maximum buffered size of an unfinished OSC or DCS. Only a clipboard write approaches it. */
export const MAX_STRING_BYTES = MIB;
/** Any OSC but a clipboard write: twice the largest notification that kitty's protocol allows. */
export const MAX_OSC_BYTES = 8 * KIB;
/** Set by the Program Status Protocol, for the whole sequence with its terminator. */
export const MAX_STATUS_SEQUENCE_BYTES = 4096;
/** What VTE and iTerm2 accept. Every row that a link touches stores it again. */
export const MAX_LINK_LENGTH = 2083;
/** Wider than any window's title bar. */
export const MAX_TITLE_LENGTH = 512;
/** The depth of xterm's title stack. */
export const MAX_TITLE_STACK = 10;
/** The depth of kitty's own stack; a push beyond it drops the oldest entry. */
export const MAX_KEYBOARD_STACK = 8;
/** In UTF-16 units: fits a flag with its tag characters, and stops endless combining marks. */
export const MAX_CELL_LENGTH = 32;

/** Shorter output is not scanned for the plain-text fast path. */
export const MIN_SKIPPED_BYTES = 512;

/** How many bytes the output for viewers may add to one chunk. Above this they receive a rendered frame instead. */
export const MAX_ADDED_BYTES = 64 * KIB;
/** The scrollback in one frame, in UTF-16 units. Even at three bytes each, a frame fits in one message. */
export const MAX_FRAME_HISTORY_LENGTH = 16 * MIB;
/** How many scrollback rows a resize reflows: enough to fill the tallest screen after it becomes four times as wide. */
export const MAX_REWRAPPED_ROWS = 2000;

/** Deflate's window size: larger blocks compress little better, and the open block is part of every save. */
export const HISTORY_BLOCK_BYTES = 32 * KIB;
/** Uncompressed. Holds 200,000 colored lines; only rows that consist mostly of styles and links reach it sooner. */
export const MAX_HISTORY_BYTES = 64 * MIB;
