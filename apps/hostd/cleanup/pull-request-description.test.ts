import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseRepositoryUrl } from './github.ts';
import { formatDescription, replaceGeneratedSection } from './pull-request-description.ts';

const EVIDENCE = { agent: 'a', verdict: 'fixed', reason: '', check: null, flags: [], tests: undefined } as const;
const describeText = (text: string) =>
  formatDescription(text, { ...EVIDENCE, runs: 0, passes: 0, base_runs: 0, base_passes: 0, flags: [text] });

/** Returns the lines outside fenced code blocks, by the rules of CommonMark. */
function listMarkdownLines(markdown: string): string[] {
  let fence: string | undefined;
  return markdown.split(/\r\n?|\n/).filter((line) => {
    const isInside = fence !== undefined;
    if (fence === undefined) fence = /^`{3,}/.exec(line)?.[0];
    else if (new RegExp(`^ {0,3}${fence}\`*\\s*$`).test(line)) fence = undefined;
    return !isInside && fence === undefined;
  });
}

test("an agent's text stays in code blocks, and an update replaces only the generated section", () => {
  const parts = [
    '`',
    '```',
    '\n',
    '\r',
    ' ',
    '\x1b[0m',
    '@user',
    'Fixes #1',
    '<!-- fleet:end -->',
    '<!-- fleet:start -->',
  ];
  const texts = fc.array(fc.constantFrom(...parts), { size: 'medium' }).map((each) => `${each.join('')}.`);
  const plain = describeText('plain');
  const property = fc.property(texts, (text) => {
    expect(listMarkdownLines(describeText(text))).toEqual(listMarkdownLines(plain));
    expect(replaceGeneratedSection(`before\n${describeText(text)}\nafter`, plain)).toBe(`before\n${plain}\nafter`);
  });
  fc.assert(property, { seed: 1 });
  expect(describeText('`'.repeat(1e6)).length).toBeLessThan(65_536);
  expect(replaceGeneratedSection('rewritten by hand', plain)).toBe('rewritten by hand');
});

test('every form of a remote URL gives the same repository, without credentials', () => {
  const names = fc.stringMatching(/^\w[\w-]{0,8}(\.js)?$/);
  const prefixes = ['https://user:secret@HOST/', 'http://HOST:8080/', 'ssh://git@HOST:22/', 'git@HOST:', 'HOST:'];
  const suffixes = fc.constantFrom('', '.git', '.git/', '/');
  const property = fc.property(fc.constantFrom(...prefixes), names, names, suffixes, (prefix, owner, name, suffix) => {
    expect(parseRepositoryUrl(`${prefix.replace('HOST', 'Git.Example')}${owner}/${name}${suffix}`)).toEqual({
      host: 'git.example',
      path: `${owner}/${name}`,
      isSsh: !prefix.startsWith('http'),
    });
  });
  fc.assert(property, { seed: 1 });
  for (const url of ['/srv/acme/app.git', 'file:///acme/app', 'ext::sh -c a/b', 'https://git.example/../app'])
    expect(parseRepositoryUrl(url)).toBeUndefined();
});
