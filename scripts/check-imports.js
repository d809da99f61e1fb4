// A folder of src imports only from those before it. docs/development.md says what each is for.
import { readdirSync, readFileSync } from 'node:fs';
import { posix, sep } from 'node:path';

const ORDER = `internal problems json idempotency records store ingest jobs http postgres table orm adapters
  client loader contract lint audit testing cli index.ts postgres.ts`.split(/\s+/);
const rankOf = (path) => ORDER.indexOf(path.split('/')[0].replace(/\.js$/, '.ts'));

for (const path of readdirSync('src', { recursive: true }).filter((name) => name.endsWith('.ts'))) {
  const file = path.replaceAll(sep, '/');
  for (const [, specifier] of readFileSync(`src/${file}`, 'utf8').matchAll(/(?:from |import\()'(\.[^']*)'/g)) {
    const imported = posix.join(posix.dirname(file), specifier);
    if (imported.startsWith('..') || (rankOf(imported) >= 0 && rankOf(imported) <= rankOf(file))) continue;
    console.error(`src/${file} may not import ${specifier}: see the order in scripts/check-imports.js`);
    process.exitCode = 1;
  }
}
