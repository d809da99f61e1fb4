import { hash } from 'node:crypto';
import { contractFiles } from 'etl-contract/contract';
import { expect, test } from 'vitest';

const files = contractFiles();

// Never change a hash here. A body with a new form gets a new file in src/contract/files.ts.
const PUBLISHED = {
  'schemas/v1/batch.json': '00c6884380db4cdd',
  'schemas/v1/record.json': '1143b26d7709e6de',
  'schemas/v1/job.json': '4f9ec49392a2cc72',
  'schemas/v1/job-page.json': 'e3fd317799a96093',
  'schemas/v1/accepted-job.json': '0ee118ef9a254621',
  'schemas/v1/problem-description.json': '5274732bb74675e4',
  'schemas/v1/problem.json': '785a3d96b40d2ee4',
  'schemas/v1/receipt.json': 'be50862de2e75e57',
  'schemas/v1/receipt-job.json': '0598165ffc55ff34',
  'schemas/v1/receipt-problem.json': 'aa367e51d8ebdf77',
};

test('a published schema never changes', () => {
  const hashOf = (path) => hash('sha256', JSON.stringify(files[path])).slice(0, 16);
  expect(Object.fromEntries(Object.keys(PUBLISHED).map((path) => [path, hashOf(path)]))).toEqual(PUBLISHED);
});
