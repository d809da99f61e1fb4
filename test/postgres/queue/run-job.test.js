import { runJob } from 'etl-contract';
import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../../support/database.js';
import { gate, serve } from '../../support/serve.js';

describe.runIf(hasPostgres)('runJob on a job that is RUNNING', () => {
  const db = useDatabase('postgres');

  test('runs it if its process has just died, since the queue will not deliver it again', async () => {
    const { api, submit } = await serve({ store: db.store, target: (_, { tx }) => tx.query('SELECT') });
    const id = await submit([{ id: 'a' }]);
    // What a claim leaves when its connection is gone.
    await db.query(
      `UPDATE etl_contract.jobs SET status = 'RUNNING', attempts = 1, claim_token = gen_random_uuid(),
        due_at = now() + interval '5 s' WHERE id = $1`,
      [id],
    );
    expect(await runJob(api, id)).toBe('succeeded');
  });

  test('skips it if its process lives', async () => {
    const [started, finish] = [gate(), gate()];
    const target = (_, { tx }) => tx.query('SELECT').then(() => started.open() ?? finish.opened);
    const { api, submit } = await serve({ store: db.store, target });
    const id = await submit([{ id: 'a' }]);
    const first = runJob(api, id);
    await started.opened;
    expect([await runJob(api, id).finally(finish.open), await first]).toEqual(['skipped', 'succeeded']);
  });
});
