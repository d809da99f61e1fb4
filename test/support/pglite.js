// A new PGlite spends several seconds on creating its data directory. So the first test that needs one saves that empty
// directory under node_modules/.cache, and all others start from the copy.
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setFlagsFromString } from 'node:v8';

const { version } = JSON.parse(readFileSync('node_modules/@electric-sql/pglite/package.json', 'utf8'));
const SAVED = `node_modules/.cache/etl-contract/pglite-${version}.tar`;

/** Starts an empty PGlite in memory. It may create the `extensions`. The caller closes it. */
export async function startPglite(extensions = {}) {
  // No test uses PGlite long enough to repay the optimising compiler, which would double its CPU time.
  setFlagsFromString('--liftoff-only');
  const { PGlite } = await import('@electric-sql/pglite');
  if (existsSync(SAVED)) return PGlite.create({ extensions, loadDataDir: new Blob([readFileSync(SAVED)]) });

  const pglite = await PGlite.create({ extensions });
  const archive = await pglite.dumpDataDir('none');
  // The file gets its name only when it is whole, because other test files run at the same time.
  const draft = `${SAVED}.${process.pid}`;
  mkdirSync(dirname(SAVED), { recursive: true });
  writeFileSync(draft, new Uint8Array(await archive.arrayBuffer()));
  renameSync(draft, SAVED);
  return pglite;
}
