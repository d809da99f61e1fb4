// Makes a fresh clone runnable: installs what is missing and builds what is out of date.
// With --demo it leaves out the types and all that only tests need, which is most of the time that it takes.
import { execSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (command) => execSync(command, { stdio: 'inherit' });

const isDemo = process.argv.includes('--demo');
const hasTestTools = existsSync('node_modules/vitest');

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json') || !(isDemo || hasTestTools)) {
  run(`npm ci ${isDemo && !hasTestTools ? '--omit=dev' : '--include=dev'} --ignore-scripts`);
}

const [built, build] = isDemo ? ['dist/index.js', 'npx tsup --no-dts'] : ['dist/index.d.ts', 'npm run build'];
const sources = ['package.json', ...readdirSync('src', { recursive: true }).map((file) => `src/${file}`)];
if (sources.some((file) => changedAt(file) > changedAt(built))) run(build);
