// A queue consumer that stores each message once, however the broker cuts its redeliveries into batches.
import { createEtlApi } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';
import { pool, store } from './common.js';

await pool.query(`CREATE TABLE IF NOT EXISTS usage (
  topic text, partition integer, "offset" bigint, customer text NOT NULL, units integer NOT NULL,
  PRIMARY KEY (topic, partition, "offset"))`);

const api = createEtlApi({
  name: 'usage',
  store,
  recordId: 'offset',
  // A key protects one batch. A message that comes again in another batch is known by its place in the log.
  target: tableTarget({
    table: 'usage',
    columns: ['topic', 'partition', 'offset', 'customer', 'units'],
    onConflict: { key: ['topic', 'partition', 'offset'], action: 'skip' },
  }),
});

/** Commit the batch's offsets once this has resolved. If it rejects, let the broker deliver the batch again. */
async function eachBatch({ topic, partition, messages }) {
  const records = messages.map(({ offset, value }) => ({ ...value, topic, partition, offset }));
  // The key names both ends, so that a batch that is cut otherwise has another key.
  const key = `${topic}:${partition}:${messages[0].offset}-${messages.at(-1).offset}`;
  const { replayed, result, rejected } = await api.process(records, { principal: 'broker', key, onInvalid: 'skip' });
  const deadLetters = rejected.map(({ index }) => messages[index].offset);
  console.log(JSON.stringify({ key, replayed, ...result, deadLetters }));
}

// Stands in for Kafka or Kinesis: a delivery, the same again after a crash, and then the log cut in another way.
const log = [3, 5, 'many', 2, 7].map((units, offset) => ({ offset, value: { customer: 'c-1', units } }));
for (const messages of [log.slice(0, 3), log.slice(0, 3), log.slice(1)]) {
  await eachBatch({ topic: 'usage', partition: 0, messages });
}
await pool.end();
