const v8Flags = process.env.NODE_OPTIONS?.match(/--(max|stack|expose|jitless)[\w=-]*/g) ?? [];

/** V8 accepts a code cache only from the same version with the same flags. */
export const RUNTIME = [process.version, process.arch, ...v8Flags].join('-');
