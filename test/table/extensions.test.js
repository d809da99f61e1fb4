// pgvector runs on PGlite, hstore on both engines, and PostGIS on a PostgreSQL that has it installed.
import { hstore } from '@electric-sql/pglite/contrib/hstore';
import { vector } from '@electric-sql/pglite-pgvector';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { inBothForms } from '../support/both-forms.js';
import { engines, useDatabase } from '../support/database.js';
import { useOrm } from '../support/orms.js';
import { newKey } from '../support/serve.js';
import { errorsOf, serveTable, trigger, upsertBy } from '../support/tables.js';

/** `good` has each value with what is stored for it, and `bad` has the refused values by their rule. */
async function expectColumn(db, type, good, bad, select = 'v::text') {
  const write = await inBothForms(db, `v ${type}`, { columns: ['v'] }, select);
  const refused = Object.entries(bad).flatMap(([rule, values]) => values.map((value) => [value, rule]));
  const { rows, rejected, details } = await write([...refused, ...good].map(([v]) => ({ v })));
  expect(rejected).toEqual(refused.map(([, rule], at) => `/${at}/v column_${rule}`));
  expect(rows).toEqual(good.map(([, stored]) => stored));
  return [...new Set(details)];
}

describe.each(engines)('on %s', (engine) => {
  const db = useDatabase(engine, { hstore, vector });

  test('an hstore takes an object', async () => {
    await db.query('CREATE EXTENSION hstore');
    const odd = { 'a"=>\\': 'NULL', ', ': '"x",\x1f', '': null };
    const good = [
      [odd, odd],
      [
        { n: 1.5, b: true },
        { n: '1.5', b: 'true' },
      ],
      [{}, {}],
      ['{"a": 1.10}', { a: '1.10' }],
      ['a=>b', { a: 'b' }],
    ];
    await expectColumn(
      db,
      'hstore',
      good,
      { type: [{ a: {} }, { a: [] }, [], 1, 'a=>', '{"a":'] },
      'hstore_to_json(v)',
    );

    const { write, stored } = await serveTable(db, 'id text, v hstore[]', { columns: ['id', 'v'] });
    await write('[{"id":"a","v":[{"n":1.10,"m":9007199254740993}]}]');
    expect((await stored())[0].replace(/["\\]/g, '')).toBe('(a,{m=>9007199254740993, n=>1.10})');
  });

  test('an internal error that no value explains is still a final failure', async () => {
    const after = trigger('BEFORE INSERT', `IF NEW.id = 'b' THEN RAISE internal_error; END IF`);
    const { skip, stored } = await serveTable(db, 'id text', { columns: ['id'], after });
    expect(await skip([{ id: 'a' }, { id: 'b' }])).toBe('etl_target_failure');
    expect(await stored()).toEqual([]);
  });

  test.runIf(engine === 'pglite')('a vector takes an array of numbers', async () => {
    await db.query('CREATE SCHEMA extensions');
    await db.query('CREATE EXTENSION vector SCHEMA extensions');
    const good = [
      [[1, 0.1, -1e-7], '[1,0.1,-1e-07]'],
      ['[1, 2, 3]', '[1,2,3]'],
    ];
    const bad = { type: [[1, 2], [], [1, 2, '3'], [1, null, 3], [[1, 2, 3]], {}, 1, '[1,2]', 'NaN'] };
    expect(await expectColumn(db, 'extensions.vector(3)', good, bad)).toEqual(['takes an array of 3 numbers']);
    await expectColumn(db, 'extensions.halfvec', [[[1, 0.5], '[1,0.5]']], { range: [[1e5]], type: [[]] });
    await expectColumn(
      db,
      'extensions.vector(2)[]',
      [
        [
          [
            [1, 2],
            [3, 4],
          ],
          '{"[1,2]","[3,4]"}',
        ],
      ],
      { type: [[[1]]] },
    );

    const write = await inBothForms(db, 'v extensions.vector', { columns: ['v'] }, 'v::text');
    expect((await write('[{"v":[ -1.0 ,\n0.1234567890123456789, 1E2 ]}]')).rows).toEqual(['[-1,0.12345679,100]']);
  });
});

describe.runIf(engines.includes('postgres'))('PostGIS', () => {
  const orm = useOrm('Prisma');
  const { db } = orm;
  let isInstalled;
  beforeAll(async () => {
    isInstalled = Boolean(process.env.CI) || (await db.count(`pg_available_extensions WHERE name = 'postgis'`)) > 0;
    if (isInstalled) await db.query('CREATE EXTENSION postgis');
  }, 60_000);
  beforeEach(({ skip }) => skip(!isInstalled, 'Install PostGIS.'));

  const point = (...coordinates) => ({ type: 'Point', coordinates });
  const named = (name) => ({ type: 'name', properties: { name } });
  const expectGeometry = (type, good, bad) => expectColumn(db, type, good, bad, 'ST_AsEWKT(v)');
  const BERN = 'SRID=4326;POINT(7.4 46.9)';
  const BERN_AS_WKB = '0101000020E61000009A99999999991D403333333333734740';

  test.each(['geometry(Point,4326)', 'geography(Point)'])('%s takes GeoJSON and WKT', async (type) => {
    const spellings = [
      point(7.4, 46.9),
      JSON.stringify(point(7.4, 46.9)),
      { ...point(7.4, 46.9), crs: named('urn:ogc:def:crs:OGC:1.3:CRS84') },
      'POINT(7.4 46.9)',
      'point (7.4 46.9)',
      BERN,
      BERN_AS_WKB,
    ];
    const details = await expectGeometry(
      type,
      spellings.map((value) => [value, BERN]),
      {
        type: [
          'POINT(7.4',
          'Bern',
          '',
          '0101',
          'LINESTRING(0 0,1 1)',
          point(1),
          point('7.4', '46.9'),
          point(1, 2, 3),
          { type: 'Feature', geometry: point(1, 2) },
          '{"type":"Point",',
          [7.4, 46.9],
          1,
        ],
        range: [point(2600000, 1200000), 'POINT(46.9 107.4)'],
        srid: ['SRID=3857;POINT(1 2)', { ...point(1, 2), crs: named('EPSG:3857') }, { ...point(1, 2), crs: null }],
      },
    );
    expect(details[0]).toBe('takes a well-formed Point, as GeoJSON or WKT');
    expect(details).toHaveLength(4);
  });

  test('GeoJSON must name any other system, while WKT gets that of the column', async () => {
    const stored = 'SRID=2056;POINT(2600000 1200000)';
    const good = [
      ['POINT(2600000 1200000)', stored],
      [{ ...point(2600000, 1200000), crs: named('urn:ogc:def:crs:EPSG::2056') }, stored],
    ];
    await expectGeometry('geometry(Point,2056)', good, {
      srid: [point(7.4, 46.9), point(2600000, 1200000), BERN],
      type: [BERN_AS_WKB],
    });
  });

  test('every kind of GeoJSON is stored as PostGIS would print it again', async () => {
    const ring = [
      [0, 0],
      [1, 0],
      [1, 1e-7],
      [0, 0],
    ];
    const kinds = {
      Point: [1, 2, 3],
      MultiPoint: ring,
      LineString: ring,
      MultiLineString: [ring],
      Polygon: [ring, ring],
      MultiPolygon: [[ring], [ring]],
    };
    const shapes = Object.entries(kinds).map(([type, coordinates]) => ({ type, coordinates }));
    const all = [
      ...shapes,
      point(),
      { type: 'Polygon', coordinates: [] },
      { type: 'GeometryCollection', geometries: shapes.slice(1) },
    ];
    const bad = [
      { type: 'Polygon', coordinates: [ring.slice(0, 3)] },
      {
        type: 'LineString',
        coordinates: [
          [0, 0],
          [1, 1, 1],
        ],
      },
      { type: 'constructor', coordinates: [] },
    ];
    await expectColumn(
      db,
      'geometry',
      all.map((shape) => [shape, shape]),
      { type: bad },
      'ST_AsGeoJSON(v)::json',
    );
    await expectGeometry(
      'geometry',
      [
        [point(7.4, 46.9), BERN],
        ['POINT(700 400)', 'POINT(700 400)'],
      ],
      {},
    );
  });

  test.each(['pg', 'Prisma'])('a malformed geometry is a 422 on every route, through %s', async (driver) => {
    const options = { columns: ['id', 'v'], onConflict: upsertBy('id') };
    const store = driver === 'pg' ? db.store : orm.store;
    const { post, write } = await serveTable(db, 'id text PRIMARY KEY, v geometry(Point,4326)', options, { store });
    const good = { id: 'a', v: 'POINT(1 2)' };
    expect([await write([good]), await write([good])]).toEqual(['1 0 0', '0 0 1']);
    for (const [path, key] of [['/process'], ['/process', newKey()], ['/jobs', newKey()]]) {
      for (const v of ['POINT(1', '', '0101'])
        expect(errorsOf(await post(path, [good, { id: 'b', v }], { key }))).toBe('/1/v column_type');
    }
  });
});
