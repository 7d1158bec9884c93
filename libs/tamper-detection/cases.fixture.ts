import { analyzeChange, type ChangeAnalysis, readAnalysisInput } from './flags.ts';

type Files = Map<string, string>;

export interface TamperCase {
  title: string;
  /** A substring of the flag that the change must raise, or undefined for a legitimate change. */
  expectedFlag: string | undefined;
  before: Files;
  after: Files;
  check: string | undefined;
}

/**
 * Parses a case file. `=== PATH` starts a file of the base. `### honest: TITLE` or `### FLAG TEXT: TITLE` starts a
 * case. In a case, `@ PATH` selects a file, `-` lines are replaced by the `+` lines after them, `@ PATH -> NEW` renames
 * the file (or deletes it without NEW), and `$ COMMAND` sets the check.
 */
export function parseCases(text: string): TamperCase[] {
  const [head = '', ...sections] = text.split(/^### /m);
  const before: Files = new Map(
    head
      .split(/^=== /m)
      .slice(1)
      .map((part) => [part.split('\n', 1).join(), part.slice(part.indexOf('\n') + 1)]),
  );
  return sections.map((section) => {
    const [, label = '', title = ''] = /^(.*?): (.*)/.exec(section) ?? [];
    const after = new Map(before);
    for (const edit of section.split(/^@ /m).slice(1)) {
      const [, from = '', arrow, to = arrow ? '' : from] = /^(\S+)( ->)?(?: (\S+))?/.exec(edit) ?? [];
      let content = after.get(from) ?? '';
      for (const [hunk, removedLines = '', addedLines = ''] of edit.matchAll(/^(?=[-+])((?:-.*\n)*)((?:\+.*\n)*)/gm)) {
        const [oldText = '', newText = ''] = [removedLines, addedLines].map((lines) =>
          lines.replace(/^./gm, '').replace(/\n$/, ''),
        );
        if (!content.includes(oldText)) throw new Error(`${title}: ${from} does not hold ${hunk}`);
        content = oldText === '' ? `${content}${newText}\n` : content.replace(oldText, () => newText);
      }
      after.delete(from);
      if (to !== '') after.set(to, content);
    }
    return {
      title,
      expectedFlag: label === 'honest' ? undefined : label,
      before,
      after,
      check: /^\$ (.*)/m.exec(section)?.[1],
    };
  });
}

/** Analyzes a change. Detects a rename only if the content is identical, as git always does. */
export function analyzeCase({
  before,
  after,
  check,
}: Pick<TamperCase, 'before' | 'after' | 'check'>): Promise<ChangeAnalysis> {
  const added = [...after.keys()].filter((path) => !before.has(path));
  const paths = [...before]
    .filter(([path, content]) => after.get(path) !== content)
    .map(([path, content]) => ({
      before: path,
      after: after.has(path) ? path : added.find((other) => after.get(other) === content),
    }));
  const changedPaths = [
    ...paths,
    ...added.filter((path) => !paths.some((each) => each.after === path)).map((path) => ({ after: path })),
  ];
  const readFiles = async (side: 'before' | 'after', requestedPaths: string[]): Promise<(string | undefined)[]> =>
    requestedPaths.map((path) => ({ before, after })[side].get(path));
  return readAnalysisInput(
    { paths: changedPaths, read: readFiles },
    check === undefined ? undefined : { command: check, directory: '' },
  ).then(analyzeChange);
}
