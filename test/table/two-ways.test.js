import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { samples, twoWays } from '../support/two-ways.js';

const db = useDatabase();

test.each(Object.keys(samples))('bytes and objects are refused and stored alike in a column of %s', async (type) => {
  const random = seededRandom(type.length);
  for (const isKey of [false, true]) {
    const compare = await twoWays(db, type, isKey);
    let stored = 0;
    for (let batch = 0; batch < (isKey ? 15 : 40); batch++) stored += await compare(random);
    expect(stored).toBeGreaterThan(0);
  }
});
