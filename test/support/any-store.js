import { memoryStore } from 'etl-contract';
import { engines, useDatabase } from './database.js';

export const storeKinds = ['memory', ...engines];

/**
 * Sets up a kind of store for the enclosing suite, and returns a function for each test to call. That gives the `store`,
 * `write(tx, texts)` for a target to use, and `stored()`, which lists the texts that were committed.
 */
export function useStores(kind) {
  const db = kind === 'memory' ? undefined : useDatabase(kind);
  return async () => {
    if (!db) {
      const store = memoryStore();
      return { store, write: async (tx, texts) => tx.insert(texts), stored: async () => store.rows };
    }
    const table = await db.createTable('n serial, text text');
    return {
      store: db.store,
      write: (tx, texts) => tx.query(`INSERT INTO ${table} (text) SELECT unnest($1::text[])`, [texts]),
      stored: async () => (await db.query(`SELECT text FROM ${table} ORDER BY n`)).map((row) => row.text),
    };
  };
}
