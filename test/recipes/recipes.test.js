import { createEtlClient } from 'etl-contract/client';
import { afterAll, describe, expect, test } from 'vitest';
import { administer, hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { openRecipe } from './recipe.js';

const clientOf = (baseUrl, token) => createEtlClient({ baseUrl, headers: { authorization: `Bearer ${token}` } });

/** Tests a recipe on a database of its own, which has the tables of the page's `schema.sql`. */
function testRecipe(name, title, body) {
  describe.runIf(hasPostgres)(name, () => {
    const db = useDatabase('postgres');
    test(title, async () => {
      const recipe = openRecipe(name, { env: { DATABASE_URL: db.url } });
      await db.query(recipe.read('schema.sql'));
      await body(recipe, db);
    });
  });
}

testRecipe('import-api', 'stores the contacts of each customer once', async (recipe, db) => {
  const { origin } = await recipe.startServer();
  const [write, refusal] = recipe.steps;
  await recipe.follow(write);
  await recipe.follow(refusal);
  expect((await recipe.run(write.command.replace('-s', '-si'))).output).toContain('idempotency-replayed: true');
  expect(await db.query('SELECT * FROM contacts')).toEqual([
    { tenant: 'acme', id: 'c-1', email: 'ada@example.com', plan: 'free', signed_up_at: new Date('2026-01-15T08:30Z') },
  ]);

  const globex = clientOf(`${origin}/v1/contacts`, 'globex-token');
  const contact = { id: 'c-1', email: 'eve@example.com', signedUpAt: '2026-01-16T00:00:00Z' };
  expect(await globex.process([contact], { key: 'contacts-2026-01-15-0001' })).toMatchObject({ replayed: false });
  expect((await globex.process([])).result).toEqual({ saved: 0 });
  const { jobRecordId } = await globex.submitJob([contact, { ...contact, plan: 'pro' }]);
  expect(await globex.waitForJob(jobRecordId)).toMatchObject({ jobStatus: 'SUCCEEDED', result: { saved: 1 } });
  expect(await db.query('SELECT tenant, plan FROM contacts ORDER BY tenant')).toEqual([
    { tenant: 'acme', plan: 'free' },
    { tenant: 'globex', plan: 'pro' },
  ]);

  await expect(clientOf(`${origin}/v1/contacts`, 'wrong').process([])).rejects.toMatchObject({ status: 401 });
  const { paths, components } = await (await fetch(`${origin}/openapi.json`)).json();
  expect(paths).toHaveProperty(['/v1/contacts/process']);
  expect(components.schemas.RecordSchema.properties.plan.enum).toEqual(['free', 'pro']);
});

testRecipe('orders-and-line-items', 'replaces an order whole, or leaves it out whole', async (recipe, db) => {
  const { origin } = await recipe.startServer();
  const [first, second] = recipe.steps;
  await recipe.follow(first);

  const refusal = JSON.parse((await recipe.run(second.command.replace('?onInvalid=skip', ''))).output);
  expect(refusal).toMatchObject({
    status: 422,
    errors: [{ pointer: '/1/lines/1/sku', rule: 'constraint_foreign_key' }],
  });
  expect([await db.count('orders'), await db.count('line_items')]).toEqual([1, 2]);

  await recipe.follow(second);
  expect(await db.query('SELECT id FROM orders')).toEqual([{ id: 'o-1' }]);
  expect(await db.query('SELECT * FROM line_items')).toEqual([
    { tenant: 'acme', order_id: 'o-1', sku: 'bolt', quantity: 5 },
  ]);

  // Batches that race to replace one order leave the line items of only one of them.
  const client = clientOf(`${origin}/api/etl`, 'acme-token');
  const order = (quantity) => ({ id: 'o-1', customer: 'Ada', lines: [{ sku: 'nut', quantity }] });
  await Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map((quantity) => client.process([order(9), order(quantity)])));
  expect([await db.count('line_items'), await db.count('line_items WHERE quantity = 9')]).toEqual([1, 0]);
});

testRecipe('change-feed', 'leaves the live rows equal to the source', async (recipe, db) => {
  await recipe.startServer();
  for (const step of recipe.steps) await recipe.follow(step);
  expect(await db.query('SELECT * FROM live_customers')).toEqual([{ tenant: 'acme', id: 'c-1', name: 'Ada L.' }]);
});

testRecipe('dirty-data', 'stores the good records, and the others once they are mended', async (recipe, db) => {
  await recipe.startServer();
  const [writeExport, dryRun, load, mend, post] = recipe.steps;
  await recipe.follow(writeExport);
  expect([await recipe.follow(dryRun), await db.query('SELECT FROM products')]).toEqual([3, []]);
  expect(await recipe.follow(load)).toBe(3);
  const lines = recipe.read('products.jsonl').split('\n');
  expect(recipe.read('rejects.jsonl')).toBe(`${[lines[1], lines[3], lines[4]].join('\n')}\n`);
  expect(await db.query('SELECT sku, price, listed_on::text FROM products ORDER BY sku')).toEqual([
    { sku: 'bolt', price: '0.25', listed_on: '2026-01-15' },
    { sku: 'gear', price: '12.50', listed_on: null },
  ]);

  expect(await recipe.follow(mend)).toBe(0);
  await recipe.follow(post);
  await recipe.follow(post);
  expect(await db.query('SELECT count(*)::int, sum(price) FROM products')).toEqual([{ count: 5, sum: '23.80' }]);
});

testRecipe('customers-csv', 'stores the rows of a spreadsheet, and its rejects once mended', async (recipe, db) => {
  await recipe.startServer();
  const exitCodes = [];
  for (const step of recipe.steps) exitCodes.push(await recipe.follow(step));
  expect(exitCodes).toEqual([1, 3, 0, 0, 0]);
  expect(
    (await db.query('SELECT sku, name, price, counted_on::text FROM stock ORDER BY sku')).map(Object.values),
  ).toEqual([
    ['007', 'Bolt; 5" long', '0.25', '2026-02-01'],
    ['008', 'Nut', '0.10', '2026-02-01'],
    ['009', 'Gear', null, null],
    ['010', 'Cam', '3.00', null],
  ]);
});

testRecipe('nightly-export', 'makes the table equal to each whole export', async (recipe, db) => {
  // These made-up airports are as many as the real ones, so that the command prints what the page shows.
  const airports = Array.from({ length: 3376 }, (_, n) => `A${n},Field ${n},"Town, East",TX,USA,31.${n},-89.5\n`);
  const header = 'iata,name,city,state,country,latitude,longitude\n';
  recipe.write('node_modules/vega-datasets/data/airports.csv', header + airports.join(''));
  await recipe.startServer();
  const exitCodes = [];
  for (const night of recipe.steps) exitCodes.push(await recipe.follow(night));
  expect(exitCodes).toEqual([0, 0, 1]);
  expect(await db.count('airports')).toBe(3374);
  expect(await db.query(`SELECT name FROM airports WHERE iata IN ('A2', 'A3', 'XXX') ORDER BY iata`)).toEqual([
    { name: 'New Field 3' },
    { name: 'Example Field' },
  ]);
});

testRecipe('queue-consumer', 'stores each message once', async (recipe, db) => {
  expect(await recipe.follow(recipe.steps[0])).toBe(0);
  expect(await db.query('SELECT count(*)::int, sum(units)::int FROM usage')).toEqual([{ count: 4, sum: 17 }]);
});

describe('testing-a-target', () => {
  test.each([
    ['stock.test.js', 3],
    ['notes.test.js', 1],
  ])('%s passes on PGlite', async (file, count) => {
    // Without the optimising compiler for WebAssembly, PGlite starts in half the CPU time.
    const command = `node --liftoff-only --test-reporter=tap ${file}`;
    const { exitCode, output } = await openRecipe('testing-a-target').run(command);
    expect(output).toContain(`# pass ${count}\n# fail 0`);
    expect(exitCode).toBe(0);
  });
});

describe.runIf(hasPostgres)('production', () => {
  const role = uniqueName('etl_role');
  afterAll(() => administer(`DROP ROLE IF EXISTS ${role}`));
  const db = useDatabase('postgres');

  test('migrates, serves with few rights, finishes its requests on SIGTERM, and prunes', async () => {
    const asRole = Object.assign(new URL(db.url), { username: role, password: 'change-me' }).href;
    const recipe = openRecipe('production', {
      env: { ADMIN_DATABASE_URL: db.url, DATABASE_URL: asRole },
      edit: (page) => page.replaceAll('ingest_app', role),
    });
    await db.query(`DROP SCHEMA etl_contract CASCADE; ${recipe.read('schema.sql')}`);
    expect(await recipe.run('node migrate.js')).toEqual({ exitCode: 0, output: '' });

    const server = await recipe.startServer();
    const client = clientOf(`${server.origin}/api/etl`, 'acme-token');
    await client.process([{ id: 'o-1', total: 1 }]);
    await db.query('ALTER TABLE orders ADD CHECK (total > 0)');
    const { jobRecordId } = await client.submitJob([{ id: 'o-2', total: -1 }]);
    await expect.poll(() => server.output).toMatch(new RegExp(`"etl-contract:job".*${jobRecordId}`));

    const rival = await db.newPool().connect();
    await rival.query('BEGIN; SELECT FROM orders FOR UPDATE');
    const waiting = recipe.run(
      `curl -s http://localhost:3000/api/etl/process -H 'Authorization: Bearer acme-token' -d '[{"id":"o-1","total":2}]'`,
    );
    await expect
      .poll(() => db.count(`pg_stat_activity WHERE usename = $1 AND wait_event_type = 'Lock'`, [role]))
      .toBe(1);
    const stopped = server.stop('SIGTERM');
    await expect.poll(async () => (await recipe.run('curl -s http://localhost:3000')).exitCode).not.toBe(0);
    await rival.query('COMMIT').finally(() => rival.release());
    expect([(await waiting).output, await stopped]).toEqual(['Processed: o-1', [0, null]]);

    await db.query(`UPDATE etl_contract.keys SET created_at = created_at - interval '31 days'`);
    const upkeep = await recipe.run('node upkeep.js');
    expect(JSON.parse(upkeep.output)).toMatchObject({ pruned: { keys: 1, jobs: 0 }, queue: { failed: 1 } });
    expect(upkeep.exitCode).toBe(1);
  });
});
