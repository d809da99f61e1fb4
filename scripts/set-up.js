// Makes a fresh clone runnable: installs what is missing and builds what is out of date.
import { execSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (command) => execSync(command, { stdio: 'inherit' });

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  run('npm ci --include=dev --ignore-scripts');
}

const sources = ['package.json', ...readdirSync('src', { recursive: true }).map((file) => `src/${file}`)];
if (sources.some((file) => changedAt(file) > changedAt('dist/index.d.ts'))) run('npm run build');
