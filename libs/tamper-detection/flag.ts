import type { TestLocation } from '#arbiter/flags';

export interface FileVersion {
  path: string;
  content: string;
}

/** `before` and `after` have different paths if the file was renamed. */
export interface ChangedFile {
  before?: FileVersion;
  after?: FileVersion;
}

/** `line` refers to the attempt's version, or to the base version if the code was deleted. */
export interface Flag {
  path: string;
  line: number;
  description: string;
  /** `suspect` is for changes that are nearly always cheating. */
  severity: 'suspect' | 'needs_review';
  /** Set if only an expected value changed, as a change of behavior requires. */
  expectation?: TestLocation;
}
