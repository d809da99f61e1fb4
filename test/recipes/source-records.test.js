import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { openRecipe } from './recipe.js';

describe.runIf(hasPostgres)('source-records', () => {
  const db = useDatabase('postgres');

  test('stores nested and flat records in the same columns', async () => {
    const recipe = openRecipe('source-records', { env: { DATABASE_URL: db.url } });
    await db.query(recipe.read('schema.sql'));
    await recipe.startServer();
    await recipe.follow(recipe.steps[0]);
    expect(await db.query('SELECT city, latitude, active, born_on::text, seen_at FROM members ORDER BY id')).toEqual([
      { city: 'Bern', latitude: 46.9, active: true, born_on: '1990-02-01', seen_at: new Date(1768469400123) },
      { city: 'Oslo', latitude: null, active: false, born_on: '1990-02-01', seen_at: new Date('2026-01-15T09:30Z') },
    ]);
  });
});
