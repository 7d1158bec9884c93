import type { TestHost } from '../support/test-host.ts';
import { range } from './statistics.ts';
import { OUTPUT } from './output.ts';

/** Creates a packed repository with `fileCount` files, and makes it the working directory of `host`. */
export function createLargeRepository(host: TestHost, fileCount: number, linesPerFile: number): void {
  host.writeFile('home/.gitconfig', '[user]\nname = Dev\nemail = dev@example.com\n[gc]\nauto = 0\n');
  host.createRepository({ 'README.md': 'hello\n' }, 'large');
  for (const n of range(fileCount)) {
    const lines = range(linesPerFile).map((line) => OUTPUT.plain(n * linesPerFile + line));
    host.writeFile(`home/large/d${n % (fileCount / 100)}/f${n}.txt`, lines.join(''));
  }
  for (const args of ['add .', 'commit -qm all', 'gc -q']) host.runGit(...args.split(' '));
}
