/** The environment variables of a process. */
export type Environment = Record<string, string>;
