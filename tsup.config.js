import { execSync } from 'node:child_process';
import { defineConfig } from 'tsup';
import { entries } from './scripts/entries.js';

/**
 * Has tsc write a declaration for each source file, and gives those of the entries, for tsup to bundle. Given the
 * sources, tsup would start a compiler for each folder that has an entry, which takes three times as long.
 */
function writeDeclarations() {
  const flags = '--noEmit false --declaration --emitDeclarationOnly --noCheck --rootDir . --outDir .types';
  execSync(`npx tsc ${flags}`, { stdio: 'inherit' });
  const declarationOf = (file) => `.types/${file.replace(/\.ts$/, '.d.ts')}`;
  return Object.fromEntries(Object.entries(entries).map(([name, file]) => [name, declarationOf(file)]));
}

export default defineConfig(({ dts }) => ({
  entry: { ...entries, cli: 'src/cli/main.ts' },
  format: ['esm', 'cjs'],
  target: 'node20',
  // Without splitting, each CommonJS entry would get its own copy of every class.
  splitting: true,
  loader: { '.sql': 'text' },
  removeNodeProtocol: false,
  dts: dts !== false && { entry: writeDeclarations() },
  clean: true,
  silent: true,
}));
