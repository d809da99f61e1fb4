// What is written, and by whom. Every contender of a workload gets the same requests and stores the same rows.
import { z } from 'zod';
import { seededRandom } from '../test/support/random.js';
import { movies, ordersJson } from './records.js';

export const PRINCIPALS = 64;

const ORDER = {
  id: 'text',
  customer_id: 'bigint',
  email: 'text',
  status: 'text',
  sku: 'text',
  description: 'text',
  quantity: 'integer',
  unit_price: 'numeric(12,2)',
  discount: 'numeric',
  currency: 'text',
  city: 'text',
  latitude: 'float8',
  longitude: 'float8',
  placed_at: 'timestamptz',
  shipped_at: 'timestamptz',
  coupon: 'text',
  note: 'text',
};
const MOVIE = {
  id: 'text',
  title: 'text',
  us_gross: 'bigint',
  worldwide_gross: 'bigint',
  us_dvd_sales: 'bigint',
  production_budget: 'bigint',
  release_date: 'text',
  mpaa_rating: 'text',
  running_time_min: 'integer',
  distributor: 'text',
  source: 'text',
  major_genre: 'text',
  creative_type: 'text',
  director: 'text',
  rotten_tomatoes_rating: 'integer',
  imdb_rating: 'float8',
  imdb_votes: 'integer',
};
const WIDE = Object.fromEntries(
  Array.from({ length: 200 }, (_, at) => Object.entries(ORDER)[at % 17]).map(([name, type], at) => [
    at < 17 ? name : `${name}_${at}`,
    type,
  ]),
);

const orders = (size) => JSON.parse(ordersJson(size));

/** Each member but the id and one more is there half of the time. */
function sparseOrders(size) {
  const random = seededRandom(2);
  return orders(size).map((order) => Object.fromEntries(Object.entries(order).filter((_, at) => at < 2 || random(2))));
}

function wideOrders(size) {
  const names = Object.keys(WIDE);
  return orders(size)
    .map(Object.values)
    .map((values) => Object.fromEntries(names.map((name, at) => [name, values[at % 17]])));
}

const NESTED = {
  email: 'customer',
  city: 'customer',
  sku: 'item',
  description: 'item',
  quantity: 'item',
  unit_price: 'item',
  latitude: 'place',
  longitude: 'place',
};
const nestedMembers = Object.fromEntries(
  Object.keys(ORDER).map((name) => [name, NESTED[name] ? `${NESTED[name]}.${name}` : name]),
);

function nestedOrders(size) {
  return orders(size).map((order) => {
    const nested = { customer: {}, item: {}, place: {} };
    for (const [name, value] of Object.entries(order)) (nested[NESTED[name]] ?? nested)[name] = value;
    return nested;
  });
}

const flatten = ({ customer, item, place, ...rest }) => Object.assign(rest, customer, item, place);

/** Every value is a string, as in a CSV file, and the times are spelt out in two ways that PostgreSQL reads too. */
function speltOrders(size) {
  return orders(size).map((order) => ({
    ...Object.fromEntries(Object.entries(order).map(([name, value]) => [name, value === null ? null : String(value)])),
    placed_at: new Date(order.placed_at).toUTCString(),
    shipped_at: order.shipped_at?.replaceAll('-', '/').replace('T', ' ').replace('Z', ' UTC') ?? null,
  }));
}

const eachMember = (describe) =>
  Object.fromEntries(Object.entries(MOVIE).map(([name, type]) => [name, describe(type)]));
const zodMovie = z.object(
  eachMember((type) => ({ text: z.string(), float8: z.number() })[type]?.nullable() ?? z.int().nullable()),
);
const jsonSchemaMovie = {
  type: 'object',
  required: Object.keys(MOVIE),
  additionalProperties: false,
  properties: eachMember((type) => ({ type: [{ text: 'string', float8: 'number' }[type] ?? 'integer', 'null'] })),
};
const tidyMovie = (movie) => ({
  ...movie,
  title: movie.title.trim(),
  mpaa_rating: movie.mpaa_rating?.toLowerCase() ?? null,
});

/** `changing` is a member to which each request gives another number. */
const typed = {
  table: 'typed_orders',
  types: ORDER,
  records: orders,
  changing: 'customer_id',
  contenders: ['bare', 'ours'],
};
const real = { ...typed, table: 'movies', types: MOVIE, records: movies, changing: 'imdb_votes' };
const json = { table: 'orders', records: orders };

const SMALL = [1, 100];
const LARGE = [100, 1000];

/** With `sizes`, only batches of these sizes are measured. */
export const workloads = {
  json: {
    ...json,
    title: '`jsonColumn`',
    contenders: ['bare', 'peer', 'ours', 'ours, hand-written target', 'the same, reading its records'],
  },
  columns: { ...typed, title: '`columns`' },
  upsert: { ...typed, title: '`columns` with `update`', updates: true },
  movies: { ...real, title: 'Movies into `columns`' },
  'movies-upsert': { ...real, title: 'Movies with `update`', updates: true },
  zod: { ...real, title: 'Movies after Zod', schema: zodMovie, sizes: LARGE },
  transform: { ...real, title: 'Movies after a transform', transform: tidyMovie, sizes: LARGE },
  'json-schema': { ...real, title: 'Movies after JSON Schema', schema: jsonSchemaMovie, sizes: LARGE },
  nested: { ...typed, title: 'Nested members', records: nestedOrders, members: nestedMembers, flatten, sizes: LARGE },
  spelt: { ...typed, title: 'Strings and spelt-out times', records: speltOrders, sizes: LARGE },
  sparse: { ...typed, title: 'Sparse records', records: sparseOrders, sizes: [100] },
  'sparse-upsert': {
    ...typed,
    title: 'Sparse records with `update`',
    records: sparseOrders,
    updates: true,
    sizes: [100],
  },
  wide: { ...typed, title: '200 columns', table: 'wide_orders', types: WIDE, records: wideOrders, sizes: SMALL },
  far: { ...typed, title: '`columns` with `update`, 1 ms away', updates: true, delayMs: 1, sizes: SMALL },
  'far-json': {
    ...json,
    title: '`jsonColumn`, 1 ms away',
    contenders: ['bare', 'ours', 'ours, hand-written target'],
    delayMs: 1,
    sizes: [1],
  },
  hosts: {
    ...json,
    title: '`jsonColumn` on other hosts',
    contenders: ['bare', 'ours, node:http', 'ours, Express 5', 'ours, Fetch API'],
    sizes: SMALL,
  },
};

export async function createTable(pool, { table, types }) {
  if (!types) return;
  const columns = Object.entries(types).map(([name, type]) => `${name} ${type}`);
  await pool.query(`CREATE TABLE IF NOT EXISTS ${table} (tenant text, ${columns}, PRIMARY KEY (tenant, id))`);
}

/** For a typed table, wrk puts a number for the request where the body has `^`, and for a row's id where it has `~`. */
export function bodyOf({ types, records, changing }, size) {
  if (!types) return JSON.stringify(records(size));
  const marked = records(size).map((record, at) => ({ ...record, id: `ord-~-${at}`, [changing]: '^' }));
  return JSON.stringify(marked).replaceAll('"^"', '^');
}

/** The rows that each principal's first request updates; see wrk.lua. */
export async function addFirstRows(pool, { table }, size) {
  const { rowCount } = await pool.query(`INSERT INTO ${table} (tenant, id)
    SELECT 'tenant-' || tenant, format('ord-%s-%s', tenant, at)
    FROM generate_series(0, ${PRINCIPALS - 1}) tenant, generate_series(0, ${size - 1}, 2) at`);
  return rowCount;
}
