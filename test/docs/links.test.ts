import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const root = join(import.meta.dirname, '../..');
const pages = readdirSync(join(root, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []));
const readPage = (path: string) => readFileSync(join(root, path), 'utf8');

/** Returns the heading anchors as GitHub generates them. */
const listAnchors = (path: string) =>
  [...readPage(path).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every relative link in the docs resolves, and the README lists every page', () => {
  const brokenLinks = ['README.md', 'CHANGELOG.md', ...pages].flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      return existsSync(join(root, target)) && (!anchor || listAnchors(target).includes(anchor))
        ? []
        : `${page} ${link}`;
    }),
  );
  expect(brokenLinks).toEqual([]);
  expect(pages.filter((page) => !readPage('README.md').includes(`(${page})`))).toEqual([]);
});
