import { storeSuite } from 'etl-contract/testing';
import { beforeAll, describe, expect, test } from 'vitest';
import { administer, hasPostgres } from '../support/database.js';
import { orms, useOrm } from '../support/orms.js';

describe.runIf(hasPostgres).each(Object.keys(orms))('%s, with SERIALIZABLE as the default', (name) => {
  const orm = useOrm(name, {
    max: 10,
    prepare: (db) => administer(`ALTER DATABASE ${db.name} SET default_transaction_isolation = serializable`),
  });
  let harness;
  beforeAll(async () => {
    const store = orm.storeOn(orm.client, { schema: 'keys of "it\'s" ? \\?' });
    await store.migrate();
    harness = {
      store,
      insert: async (tx, customer) => await orm.insert(tx, { id: crypto.randomUUID(), customer }),
      committed: async () => (await orm.db.query('SELECT customer FROM shop_orders')).map((row) => row.customer),
    };
  });
  for (const check of storeSuite)
    test(`${check.id}: ${check.title}`, () => expect(check.run(harness)).resolves.toBeUndefined());
});
