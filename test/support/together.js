import { randomUUID } from 'node:crypto';
import { createEtlApi } from 'etl-contract';
import { fetchHandler } from 'etl-contract/fetch';
import { postgresStore, tableTarget } from 'etl-contract/postgres';

/**
 * Gives a function that posts to a new store whose next writes will be grouped. It calls the Fetch handler itself,
 * since only that makes sure that requests arrive in the same turn of the event loop.
 */
export async function warmUpForGroups(pool, targetOptions) {
  for (;;) {
    const api = createEtlApi({
      name: 'together',
      store: postgresStore(pool),
      target: tableTarget(targetOptions),
      onError() {},
    });
    const handle = fetchHandler(api, { principal: (request) => request.headers.get('x-tenant') });
    const post = async (batch, key, tenant = 'tenant-a') => {
      const init = {
        method: 'POST',
        body: JSON.stringify(batch),
        headers: { 'idempotency-key': key, 'x-tenant': tenant },
      };
      const response = await handle(new Request('http://localhost/api/etl/process', init));
      return {
        status: response.status,
        replayed: response.headers.get('idempotency-replayed'),
        text: await response.text(),
      };
    };
    // A store forms groups only after a quick write.
    const startedAt = performance.now();
    await post([], randomUUID());
    if (performance.now() - startedAt < 40) return post;
  }
}
