// Checks the imports of src, also those that bring in only types. A folder may import only from the folders before it
// in ORDER, and no file may import itself by way of others. docs/development.md says what each folder is for.
import { readdirSync, readFileSync } from 'node:fs';
import { posix, sep } from 'node:path';

const ORDER = `internal problems json idempotency records store ingest jobs http postgres table orm adapters
  client loader contract lint audit testing cli index.ts postgres.ts`.split(/\s+/);
const rankOf = (file) => ORDER.indexOf(file.split('/')[0]);

function refuse(message) {
  console.error(message);
  process.exitCode = 1;
}

/** The files of src that `file` imports. All paths are relative to src. */
function importsOf(file) {
  const matches = readFileSync(`src/${file}`, 'utf8').matchAll(/(?:from |import |import\()'(\.[^']*)'/g);
  const paths = [...matches].map(([, specifier]) => posix.join(posix.dirname(file), specifier.replace(/\.js$/, '.ts')));
  return new Set(paths.filter((path) => !path.startsWith('..')));
}

const files = readdirSync('src', { recursive: true })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => path.replaceAll(sep, '/'));
const imports = new Map(files.map((file) => [file, importsOf(file)]));

for (const file of files) {
  for (const imported of imports.get(file)) {
    if (rankOf(imported) >= 0 && rankOf(imported) <= rankOf(file)) continue;
    refuse(`src/${file} may not import src/${imported}: see the order in scripts/check-imports.js`);
  }
}

const searched = new Set();

/** Follows the imports of `file`, depth first. `trail` has the files whose imports have led here. */
function findCircles(file, trail) {
  if (trail.includes(file)) {
    refuse(`These imports form a circle: ${[...trail.slice(trail.indexOf(file)), file].join(' -> ')}`);
  } else if (!searched.has(file)) {
    searched.add(file);
    for (const imported of imports.get(file) ?? []) findCircles(imported, [...trail, file]);
  }
}

for (const file of files) findCircles(file, []);
