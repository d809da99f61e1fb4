import { seededRandom } from './random.js';

/**
 * Makes the changes of a source table, shuffles them and cuts them into batches. A tenth of the batches come again with their
 * key, and a tenth with a new one. `source` has the rows that the source ends with, in the order of their ids.
 */
export function makeFeed({ changes, batchSize, seed }) {
  const random = seededRandom(seed);
  const rows = new Map();
  const feed = [];
  for (let lsn = 1; lsn <= changes; lsn++) {
    const id = `c${String(random(changes / 5)).padStart(6, '0')}`;
    const old = rows.get(id);
    // Many changes share a second, so the second column of the version must decide between them.
    const version = { updated_at: new Date(Math.floor(lsn / 500) * 1000).toISOString(), lsn };
    if (old && random(3) === 0) {
      const { updated_at, lsn } = random(2) ? old : version;
      feed.push({ op: 'd', id, updated_at, lsn, ...(random(2) && { email: null, plan: null }) });
      rows.delete(id);
    } else {
      rows.set(id, { op: old ? 'u' : 'c', id, email: `${id}.${lsn}@example.com`, plan: random(4), ...version });
      feed.push(rows.get(id));
    }
  }

  function shuffle(items) {
    for (let at = items.length - 1; at > 0; at--) {
      const other = random(at + 1);
      [items[at], items[other]] = [items[other], items[at]];
    }
    return items;
  }
  shuffle(feed);
  const batches = [];
  for (let at = 0; at < changes; at += batchSize) {
    const batch = { key: `change-feed-${seed}-batch-${at}`, records: feed.slice(at, at + batchSize) };
    batches.push(batch, ...([[batch], [{ ...batch, key: `${batch.key}-again` }]][random(10)] ?? []));
  }
  return {
    definition: `id text PRIMARY KEY, email text NOT NULL UNIQUE, plan int NOT NULL CHECK (plan >= 0),
      updated_at timestamptz NOT NULL, lsn bigint NOT NULL, deleted_at timestamptz`,
    options: {
      columns: ['id', 'email', 'plan', 'updated_at', 'lsn'],
      onConflict: { key: ['id'], action: 'update', newerBy: ['updated_at', 'lsn'] },
      deleteWhen: { member: 'op', is: 'd' },
      softDelete: 'deleted_at',
    },
    batches: shuffle(batches),
    source: [...rows.values()]
      .map(({ id, email, plan }) => ({ id, email, plan }))
      .sort((a, b) => a.id.localeCompare(b.id)),
  };
}
