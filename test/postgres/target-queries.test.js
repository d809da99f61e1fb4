import { receipt } from 'etl-contract';
import { postgresStore } from 'etl-contract/postgres';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';

const ECHO = 'SELECT $1::text AS sent';
const LARGE = 'é'.repeat(100_000);

describe.runIf(hasPostgres)('a target’s query with a large value', () => {
  const db = useDatabase('postgres');

  /** Gives the rows of a query that a target sends. */
  async function rowsOf(query, pool = db.newPool()) {
    const target = async (_, { tx }) => receipt({ rows: (await query(tx)).rows });
    const { post } = await serve({ store: postgresStore(pool), target });
    return (await post('/process?receipt=true', [{ id: 'a' }], { key: newKey() })).json.result.rows;
  }

  test('leaves the target’s array of values as it is', async () => {
    const values = [LARGE];
    expect(await rowsOf((tx) => tx.query(ECHO, values))).toEqual([{ sent: LARGE }]);
    expect(values).toEqual([LARGE]);
  });

  test('keeps its values while it waits behind another, if its config has a callback', async () => {
    const withCallback = (tx) =>
      new Promise((done) => tx.query({ text: ECHO, callback: (error, result) => done(error ?? result) }, [LARGE]));
    const second = async (tx) => (await Promise.all([withCallback(tx), withCallback(tx)]))[1];
    expect(await rowsOf(second)).toEqual([{ sent: LARGE }]);
  });

  test('gives a promise to the host’s own client, which can still read the values when it ends', async () => {
    const logged = [];
    class Client extends pg.Client {
      query(config, values) {
        const result = super.query(config, values);
        return config === ECHO ? result.finally(() => logged.push(...values)) : result;
      }
    }
    expect(await rowsOf((tx) => tx.query(ECHO, [LARGE]), db.newPool({ Client }))).toEqual([{ sent: LARGE }]);
    expect(logged).toEqual([LARGE]);
  });
});
