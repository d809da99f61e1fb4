import { storeSuite } from 'etl-contract/testing';
import { beforeAll, describe, test, vi } from 'vitest';
import { administer, hasPostgres } from '../support/database.js';
import { orms, useOrm } from '../support/orms.js';

const waitsForLease = ({ id }) => ['job.recovery', 'job.exhaustion'].includes(id);

/** Adds a test for each check, on a database whose default isolation level is SERIALIZABLE. */
function runChecks(name, checks) {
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
  for (const check of checks)
    test(`${check.id}: ${check.title}`, ({ expect }) => expect(check.run(harness)).resolves.toBeUndefined());
}

const quickChecks = storeSuite.filter((check) => !waitsForLease(check));
describe.runIf(hasPostgres).each(Object.keys(orms))('on %s', (name) => runChecks(name, quickChecks));

// These checks spend seconds waiting for a lease to run out, so they all wait at the same time.
vi.setConfig({ maxConcurrency: 20 });
describe.runIf(hasPostgres).concurrent.each(Object.keys(orms))('after a lease on %s', (name) =>
  runChecks(name, storeSuite.filter(waitsForLease)),
);
