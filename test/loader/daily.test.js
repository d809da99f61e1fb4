// The routine of docs/loader.md, on a real table.
import { readFileSync } from 'node:fs';
import { tableTarget } from 'etl-contract/postgres';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { jsonLines, save, startLoading } from './loading.js';

const db = useDatabase();

test('exports that overlap leave the latest values, and the rejects are all that is missing', async () => {
  const table = await db.createTable('sku text PRIMARY KEY, qty int NOT NULL CHECK (qty >= 0)');
  const target = tableTarget({ table, columns: ['sku', 'qty'], onConflict: { key: ['sku'], action: 'update' } });
  const { load } = await startLoading({ store: db.store, target, recordId: false, extendedProblems: true });
  const rejects = save('');
  const loadDay = (day, records) => load(records, '--label', `stock-${day}`, '--rejects', rejects, '--batch-size', 2);
  const stock = (bolts) => Object.entries({ bolt: bolts, nut: 1 }).map(([sku, qty]) => ({ sku, qty }));
  const bad = [1.5, -1].map((qty) => ({ sku: 'pin', qty }));

  expect((await loadDay(1, stock(5))).stdout).toContain('2 inserted, 0 updated, 0 unchanged');
  const second = await loadDay(2, [bad[0], ...stock(0), bad[1]]);
  expect([second.code, second.stdout]).toEqual([
    3,
    '4 records: 0 inserted, 1 updated, 1 unchanged, 0 already stored, 2 rejected.\n',
  ]);
  expect(second.stderr).toMatch(/line 1 .*\/qty: takes a whole number.*\n.*line 4 .*constraint_check/);
  expect(readFileSync(rejects, 'utf8')).toBe(jsonLines(bad));

  expect((await loadDay(3, stock(5))).code).toBe(0);
  expect((await loadDay(2, [bad[0], ...stock(0), bad[1]])).stdout).toContain('2 already stored, 2 rejected');
  expect(await db.query(`SELECT * FROM ${table} ORDER BY sku`)).toEqual(stock(5));
});
