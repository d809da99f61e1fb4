import { runJob } from 'etl-contract';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serve } from '../support/serve.js';

const target = () => Promise.reject(new Error('no'));

/** Fails in a request, in a call from code and in a job, and then sends a request without a principal. */
async function failEverywhere({ api, process, submit }) {
  await process([{ id: 'a' }], { tenant: 'tenant-1' });
  await api.process([{ id: 'a' }], { principal: 'tenant-2' }).catch(() => {});
  await runJob(api, await submit([{ id: 'a' }], { tenant: 'tenant-3' }));
  await process([], { tenant: null });
}

test('onError gets the principal', async () => {
  const server = await serve({ target });
  await failEverywhere(server);
  expect(server.reports.map(({ principal }) => principal)).toEqual(['tenant-1', 'tenant-2', 'tenant-3', undefined]);
});

test('the default log leaves the principal out', async () => {
  const log = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  await failEverywhere(await serve({ target, onError: undefined }));
  expect(log).toHaveBeenCalledTimes(3);
  expect(log.mock.calls.join()).not.toContain('tenant-');
});
