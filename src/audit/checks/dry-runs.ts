// No body here has an object as an element, so not even a server that commits its dry runs finds a record to store.
import { newKey } from '../audited-server.js';
import { type RunnableCheck, recommended } from './define.js';
import { expectReceipt } from './receipts.js';

const PATH = '/process/dry-run';

export const dryRunChecks: readonly RunnableCheck[] = [
  recommended('dry-run.receipt', 'a dry run answers as onInvalid=skip would', async (server) => {
    await server.needsRoute(PATH);
    expectReceipt(await server.post(PATH, { key: undefined, body: '[0]', what: 'with a bad record' }), [], [0]);
    (await server.post(PATH, { key: undefined, body: '[0', what: 'with broken JSON' })).expectProblem(
      'etl_invalid_json',
    );
  }),

  recommended('dry-run.key', 'a dry run neither takes a key nor reads it', async (server) => {
    await server.needsRoute(PATH);
    const key = newKey();
    (await server.post(PATH, { key, what: 'with a new key' })).expectStatus(200);
    (await server.post('/process', { key, what: 'with the key of a dry run' })).expectKeyed(false);
    const used = await server.post(PATH, { key, body: '[ ]', what: 'with a used key and other text' });
    used.expectStatus(200).expectHeader('Idempotency-Replayed', undefined);
  }),
];
