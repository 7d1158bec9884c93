const MONOCHROME_SGR = {
  plain: '',
  strong: '1',
  faint: '2',
  rule: '2',
  key: '1',
  busy: '',
  tool: '',
  good: '',
  warning: '1',
  bad: '1',
  added: '',
  removed: '2',
  tab: '1;7',
  attention: '1;7',
  alarm: '1;7',
};

/** The semantic role of a piece of text. A theme maps it to SGR parameters. */
export type StyleToken = keyof typeof MONOCHROME_SGR;

/** The SGR parameters for each style token. */
export interface Theme extends Record<StyleToken, string> {
  /** Added to each span of the selected row. If undefined, the row uses reverse video. */
  selection: string | undefined;
  hasColor: boolean;
}

const MONOCHROME: Theme = { ...MONOCHROME_SGR, selection: undefined, hasColor: false };

/** Uses the terminal's own palette, which is most likely to be readable on an unknown background. */
const UNKNOWN_BACKGROUND: Theme = {
  ...MONOCHROME,
  key: '1;36',
  busy: '36',
  tool: '35',
  good: '32',
  warning: '1;33',
  bad: '1;31',
  added: '32',
  removed: '31',
  attention: '1;38;5;16;48;5;214',
  alarm: '1;38;5;231;48;5;160',
  hasColor: true,
};

const DARK: Theme = {
  ...UNKNOWN_BACKGROUND,
  faint: '38;5;246',
  rule: '38;5;240',
  key: '1;38;5;111',
  busy: '38;5;80',
  tool: '38;5;147',
  good: '38;5;114',
  warning: '38;5;215',
  bad: '38;5;210',
  added: '38;5;114',
  removed: '38;5;210',
  tab: '1;38;5;16;48;5;111',
  selection: '48;5;237',
};

/** The yellow and cyan of most palettes are unreadable on white. */
const LIGHT: Theme = {
  ...UNKNOWN_BACKGROUND,
  faint: '38;5;242',
  rule: '38;5;249',
  key: '1;38;5;25',
  busy: '38;5;24',
  tool: '38;5;91',
  good: '38;5;28',
  warning: '38;5;130',
  bad: '38;5;160',
  added: '38;5;28',
  removed: '38;5;160',
  tab: '1;38;5;231;48;5;25',
  selection: '48;5;254',
};

/** `background` is the terminal's background color as 0xRRGGBB, if it reported one. */
export function selectTheme(hasColor: boolean, background: number | undefined): Theme {
  if (!hasColor) return MONOCHROME;
  if (background === undefined) return UNKNOWN_BACKGROUND;
  const luma = 0.299 * (background >> 16) + 0.587 * ((background >> 8) & 0xff) + 0.114 * (background & 0xff);
  return luma < 128 ? DARK : LIGHT;
}
