// Tests what ships: the packed tarball, unpacked in a folder outside the checkout.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { contractFiles } from 'etl-contract/contract';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { startProgram } from '../support/program.js';

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const root = mkdtempSync(join(tmpdir(), 'etl-contract-package-'));
const tarball = join(root, `etl-contract-${manifest.version}.tgz`);

async function run(program, args, cwd) {
  try {
    return (await promisify(execFile)(program, args, { cwd })).stdout;
  } catch (error) {
    throw new Error(`${program} failed:\n${error.stdout}${error.stderr}`);
  }
}
const tool = (name, args, cwd) => run(resolve('node_modules/.bin', name), args, cwd);

/** A project with the tarball, its dependencies and `extras`. Links stand in for downloads, so it needs no network. */
async function project(name, extras = []) {
  const folder = join(root, name);
  const installed = join(folder, 'node_modules/etl-contract');
  mkdirSync(installed, { recursive: true });
  await run('tar', ['xzf', tarball, '--strip-components=1', '-C', installed]);
  for (const dependency of [...Object.keys(manifest.dependencies), ...extras]) {
    const link = join(folder, 'node_modules', dependency);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(resolve('node_modules', dependency), link);
  }
  return folder;
}

// Packing runs the full build, which empties dist. Other test files are using ours, so this packs a copy of the checkout.
beforeAll(async () => {
  const copy = join(root, 'checkout');
  const names = readdirSync('.').filter((name) => !['.git', '.types', 'bench', 'dist', 'node_modules'].includes(name));
  for (const name of names) cpSync(name, join(copy, name), { recursive: true });
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  await run('npm', ['pack', '--ignore-scripts=false', '--no-update-notifier', '--pack-destination', root], copy);
}, 240_000);
afterAll(() => rmSync(root, { recursive: true }));

test('is clean under publint and arethetypeswrong', async () => {
  expect(await tool('publint', ['--strict', tarball])).toContain('All good');
  expect(await tool('attw', [tarball])).toContain('No problems found');
});

test('every subpath loads without the optional peers, and both builds know each other’s classes', async () => {
  const folder = await project('bare');
  const subpaths = Object.keys(manifest.exports).filter((path) => !path.endsWith('.json'));
  const script = `
    const names = ${JSON.stringify(subpaths.map((path) => `etl-contract${path.slice(1)}`))};
    Promise.all(names.map((name) => import(name))).then(([esm, ...rest]) => console.log(JSON.stringify({
      differing: names.filter((name, at) => String(Object.keys(require(name)).sort()) !== String(Object.keys([esm, ...rest][at]))),
      separate: esm.EtlProblem !== require('etl-contract').EtlProblem,
      problem: new (require('etl-contract/problems').EtlProblem)('etl_invalid_json') instanceof esm.EtlProblem,
      printed: require('etl-contract/json').stringify([new esm.ExactNumber('1e400')]),
      schema: !!require('etl-contract').createEtlApi({ name: 'a', store: esm.memoryStore(), target() {}, schema: { format: 'date' } }),
    })));`;
  const output = await run(process.execPath, ['--no-experimental-require-module', '-e', script], folder);
  expect(JSON.parse(output)).toEqual({
    differing: [],
    separate: true,
    problem: true,
    printed: '[1e400]',
    schema: true,
  });
});

test('ships the contract as data, each file under its own subpath', async () => {
  const files = contractFiles();
  const script = `
    const paths = ${JSON.stringify(Object.keys(files))};
    console.log(JSON.stringify(Object.fromEntries(paths.map((path) => [path, require('etl-contract/' + path)]))));`;
  expect(JSON.parse(await run(process.execPath, ['-e', script], await project('data')))).toEqual(files);
});

test('record types flow from the schema or transform into the target', async () => {
  const folder = await project('typed', [
    ...Object.keys(manifest.peerDependencies),
    '@types',
    'arktype',
    'valibot',
    'zod',
  ]);
  for (const file of ['use.mts', 'use.cts']) cpSync('test/package/consumer.ts', join(folder, file));
  const flags = ['--strict', '--noEmit', '--skipLibCheck', '--module', 'nodenext'];
  expect(await tool('tsc', [...flags, 'use.mts', 'use.cts'], folder)).toBe('');
}, 120_000);

test('a target gets the transaction of its ORM, with that ORM’s own types', async () => {
  const folder = await project('orms', [...Object.keys(manifest.peerDependencies), '@types']);
  for (const file of ['use.mts', 'use.cts']) cpSync('test/package/uses-orms.ts', join(folder, file));
  const flags = ['--strict', '--noEmit', '--skipLibCheck', '--module', 'nodenext'];
  expect(await tool('tsc', [...flags, 'use.mts', 'use.cts'], folder)).toBe('');
}, 240_000);

test('a module can export its API with declarations on, and the other build takes what it has made', async () => {
  const folder = await project('declared', ['express', 'fastify', 'pg', '@types']);
  cpSync('test/package/exports-its-api.ts', join(folder, 'exports-its-api.cts'));
  cpSync('test/package/uses-other-build.ts', join(folder, 'uses-other-build.mts'));
  const flags = ['--strict', '--declaration', '--outDir', 'out', '--skipLibCheck', '--module', 'nodenext'];
  expect(await tool('tsc', [...flags, 'uses-other-build.mts'], folder)).toBe('');
}, 120_000);

describe.runIf(hasPostgres)('the code in the README', () => {
  const db = useDatabase('postgres');

  test('stores a batch once, also across a restart', async () => {
    const readme = readFileSync('README.md', 'utf8');
    const cwd = await project('readme', ['express', 'pg']);
    writeFileSync(join(cwd, 'server.mjs'), readme.match(/```js\n(.*?)```/s)[1]);
    const [curl] = readme.match(/^curl (.*\\\n)*.*/m);

    for (const replayed of [false, true]) {
      const server = await startProgram('server.mjs', { cwd, env: { DATABASE_URL: db.url } });
      const output = await run('sh', ['-c', curl.replace('http://localhost:3000', server.origin)]);
      expect(output).toContain(`idempotency-replayed: ${replayed}`);
      await server.stop('SIGKILL');
    }
    expect(await db.query('SELECT * FROM orders')).toEqual([
      { tenant: 'tenant-1', id: 'order-1', ref: '1533947986218845197', total: '19.99' },
    ]);
  });
});
