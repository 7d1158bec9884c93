import { existsSync } from 'node:fs';

/** The Node to start a child with. An upgrade may have deleted the one that runs this process; then it is PATH's. */
export function getNodeProgram(): string {
  return existsSync(process.execPath) ? process.execPath : 'node';
}
