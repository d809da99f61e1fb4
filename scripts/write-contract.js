// Writes the contract as data beside the build that it comes from.
import { mkdirSync, writeFileSync } from 'node:fs';
import { contractFiles } from '../dist/contract.js';

for (const [path, content] of Object.entries(contractFiles())) {
  const file = new URL(`../dist/${path}`, import.meta.url);
  mkdirSync(new URL('.', file), { recursive: true });
  writeFileSync(file, `${JSON.stringify(content, null, 2)}\n`);
}
