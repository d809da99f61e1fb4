import assert from 'node:assert/strict';
import { createEtlApi } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';

/**
 * Creates a table, and gives a function that writes a batch into it under `skip`: once from its bytes and once from objects,
 * as a calling target passes them. It checks that both ways agree, and gives the rows as `select` prints them, and the rejections.
 */
export async function inBothForms(db, definition, options, select = 't::text') {
  const table = await db.createTable(definition);
  const target = tableTarget({ table, ...options });
  const apis = [target, (records, context) => target(records, context)].map((each) =>
    createEtlApi({ name: table, store: db.store, target: each, recordId: false, onError() {} }),
  );
  return async (records) => {
    const outcomes = [];
    for (const api of apis) {
      await db.query(`TRUNCATE ${table}`);
      const { rejected } = await api.process(records, { principal: 'p', onInvalid: 'skip' });
      const rows = await db.query(`SELECT ${select} AS row FROM ${table} t ORDER BY t.ctid`);
      outcomes.push({
        rows: rows.map(({ row }) => row),
        rejected: rejected.map(({ pointer, rule }) => `${pointer} ${rule}`),
        details: rejected.map(({ detail }) => detail),
      });
    }
    assert.deepEqual(outcomes[1], outcomes[0]);
    return outcomes[0];
  };
}
