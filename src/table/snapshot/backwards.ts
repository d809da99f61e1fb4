// A load can be read only from its start. To go through its waiting records from the end, without holding them all in memory,
// they are put into a temporary table and taken out again in the opposite order.
import { TextRecords } from '../../records/forms.js';
import type { UseDb } from './use-db.js';
import type { IndexedRecords } from './waiting-records.js';

const STACK = 'pg_temp."etl.stack"';

/** Gives the last batch first, and the records of each batch in reverse. */
export async function* backwards(batches: AsyncIterable<IndexedRecords>, useDb: UseDb): AsyncGenerator<IndexedRecords> {
  const send = async (text: string, ...values: string[]) => (await useDb((db) => db.send([{ text, values }])))[0];
  await send(`CREATE TEMP TABLE ${STACK} (place integer, records text, indexes text) ON COMMIT DROP`);
  let height = 0;
  for await (const { records, indexes } of batches) {
    const { json } = records.select([...indexes.keys()].reverse());
    await send(
      `INSERT INTO ${STACK} VALUES (${height++}, $1::text, $2::text)`,
      json,
      JSON.stringify(indexes.toReversed()),
    );
  }
  while (height > 0) {
    const reply = await send(`SELECT records, indexes FROM ${STACK} WHERE place = ${--height}`);
    const [json, list] = reply?.rows[0] ?? [];
    const indexes: number[] = JSON.parse(list as string);
    yield { records: TextRecords.stored(json as string, { count: indexes.length }), indexes };
  }
  await send(`DROP TABLE ${STACK}`);
}
