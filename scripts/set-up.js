// Makes a fresh clone runnable: installs what is missing and builds what is out of date.
// The build has no type declarations, which are slow to make: test/package builds those for itself.
// With --demo it does not install what only tests need.
import { execSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (command) => execSync(command, { stdio: 'inherit' });

const isDemo = process.argv.includes('--demo');
const hasTestTools = existsSync('node_modules/vitest');

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json') || !(isDemo || hasTestTools)) {
  run(`npm ci ${isDemo && !hasTestTools ? '--omit=dev' : '--include=dev'} --ignore-scripts`);
}

const sources = readdirSync('src', { recursive: true }).map((file) => `src/${file}`);
const builtAt = changedAt('dist/catalog.json');
if (['package.json', 'tsup.config.js', ...sources].some((file) => changedAt(file) > builtAt)) {
  run('npx tsup --no-dts && node scripts/write-contract.js');
}
