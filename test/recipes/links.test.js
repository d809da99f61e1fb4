// Every link between the Markdown pages, and every mention of a page in the code, must lead somewhere.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const filesIn = (folder, pattern) =>
  readdirSync(folder, { recursive: true })
    .map((file) => join(folder, file))
    .filter((path) => pattern.test(path) && statSync(path).isFile());

const pages = ['README.md', 'CHANGELOG.md', ...filesIn('docs', /\.md$/)];
const proseOf = (page) => readFileSync(page, 'utf8').replace(/^```.*?^```/gms, '');

/** The anchors that GitHub makes of a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const isBroken = ({ path, anchor }) => !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));

const links = pages.flatMap((from) =>
  [...proseOf(from).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    from,
    path: path ? join(dirname(from), path) : from,
    anchor,
  })),
);

test('every link in the manual leads to a file, and to a heading in it', () => {
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(isBroken)).toEqual([]);
});

test('every page is linked from another', () => {
  const isLinked = (page) => links.some(({ from, path }) => path === page && from !== page);
  expect(pages.filter((page) => page !== 'README.md' && !isLinked(page))).toEqual([]);
});

test('every page that a comment or a message names exists', () => {
  const sources = ['src', 'examples', 'scripts', 'test'].flatMap((folder) => filesIn(folder, /\.(ts|js|sql)$/));
  const mentions = sources.flatMap((from) =>
    [...readFileSync(from, 'utf8').matchAll(/(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(([, path, anchor]) => ({
      from,
      path,
      anchor,
    })),
  );
  expect(mentions.length).toBeGreaterThan(0);
  expect(mentions.filter(isBroken)).toEqual([]);
});

test('every test that the guarantees cite exists', () => {
  const cited = proseOf('docs/guarantees.md').match(/(?<=`)test\/[\w/.-]+(?=`)/g);
  expect(cited.length).toBeGreaterThan(0);
  expect(cited.filter((path) => !existsSync(path))).toEqual([]);
});
