import { readFileSync } from 'node:fs';
import { seededRandom } from '../test/support/random.js';

const CITIES = ['Rotterdam', 'São Paulo', 'Chicago', 'Zürich', 'Osaka', 'Nairobi', 'Melbourne', 'Toronto'];
const STATES = ['placed', 'paid', 'packed', 'shipped', 'delivered'];
const GOODS = [
  'Steel shelf bracket',
  'Cotton work gloves',
  'LED desk lamp',
  'Cordless drill set',
  'Ceramic tile adhesive',
];

/** A JSON array of made-up orders, each about 400 bytes in 17 members of text, numbers and nulls. */
export function ordersJson(count, seed = 1) {
  const random = seededRandom(seed);
  const pick = (items) => items[random(items.length)];
  const hex = () =>
    random(2 ** 32)
      .toString(16)
      .padStart(8, '0');
  const order = () => ({
    id: `ord-${hex()}${hex()}`,
    customer_id: random(10_000_000),
    email: `buyer.${hex()}@example.com`,
    status: pick(STATES),
    sku: `SKU-${hex()}`,
    description: `${pick(GOODS)}, pack of ${1 + random(24)}`,
    quantity: 1 + random(40),
    unit_price: random(50_000) / 100,
    discount: random(3) ? null : random(40) / 100,
    currency: 'EUR',
    city: pick(CITIES),
    latitude: (random(18_000_000) - 9_000_000) / 100_000,
    longitude: (random(36_000_000) - 18_000_000) / 100_000,
    placed_at: new Date(1_750_000_000_000 + random(2 ** 32)).toISOString(),
    shipped_at: random(2) ? null : new Date(1_760_000_000_000 + random(2 ** 32)).toISOString(),
    coupon: random(5) ? null : `SAVE${random(50)}`,
    note: random(4) ? null : 'Leave it at the "back door"',
  });
  return JSON.stringify(Array.from({ length: count }, order));
}

const MOVIES = new URL('node_modules/vega-datasets/data/movies.json', import.meta.url);

/** Real records of about 400 bytes: the movies of vega-datasets, with an id, and with names that need no quotes in SQL. */
export function movies(count) {
  // wrk gives these two characters a meaning.
  const all = JSON.parse(readFileSync(MOVIES, 'utf8').replace(/[~^]/g, ' '));
  const renamed = (movie) =>
    Object.entries(movie).map(([name, value]) => [name.toLowerCase().replaceAll(' ', '_'), value]);
  return all.slice(-count).map((movie, at) => {
    const record = { id: `mov-${at}`, ...Object.fromEntries(renamed(movie)) };
    return { ...record, title: String(record.title) };
  });
}
