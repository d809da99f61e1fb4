import { defineConfig } from 'tsup';
import { entries } from './scripts/entries.js';

export default defineConfig({
  entry: { ...entries, cli: 'src/cli/main.ts' },
  format: ['esm', 'cjs'],
  target: 'node20',
  // Without splitting, each CommonJS entry would get its own copy of every class.
  splitting: true,
  loader: { '.sql': 'text' },
  removeNodeProtocol: false,
  dts: { entry: entries },
  clean: true,
  silent: true,
});
