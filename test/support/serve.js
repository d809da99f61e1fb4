import { randomUUID } from 'node:crypto';
import { createEtlApi, memoryStore, startWorker } from 'etl-contract';
import { expect, onTestFinished } from 'vitest';
import { hosts, listen } from './hosts.js';

export const newKey = () => randomUUID();

/** A promise that the test resolves. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/**
 * Serves an API on a real socket until the running test ends. By default it has a memory store whose `rows` get the
 * records, and the principal is the `x-tenant` header, which the returned helpers set to `tenant-a`.
 */
export async function serve({ host = 'node:http', prefix = '', principal = (h) => h['x-tenant'], ...options } = {}) {
  const reports = [];
  const store = options.store ?? memoryStore();
  const api = createEtlApi({
    name: `api-${randomUUID()}`,
    target: (records, { tx }) => tx.insert(records),
    onError: (report) => void reports.push(report),
    ...options,
    store,
  });
  const { origin, close } = await listen(await hosts[host](api, principal, prefix));
  onTestFinished(close);
  const baseUrl = origin + prefix + api.settings.basePath;

  async function send(method, path, { body, key, tenant = 'tenant-a', headers } = {}) {
    const isRaw = typeof body === 'string' || body === undefined || body instanceof Uint8Array;
    const response = await fetch(baseUrl + path, {
      method,
      body: isRaw ? body : JSON.stringify(body),
      headers: {
        ...(tenant && { 'x-tenant': tenant }),
        ...(key !== undefined && { 'idempotency-key': key }),
        ...headers,
      },
    });
    const text = await response.text();
    const json = /json/.test(response.headers.get('content-type')) && text ? JSON.parse(text) : undefined;
    const answer = { status: response.status, headers: Object.fromEntries(response.headers), text, json };
    return { ...answer, code: json?.errorCode, replayed: answer.headers['idempotency-replayed'] };
  }

  const server = {
    api,
    origin,
    baseUrl,
    reports,
    rows: store.rows,
    send,
    get: (path, more) => send('GET', path, more),
    post: (path, body, more) => send('POST', path, { body, ...more }),
    process: (body, more) => server.post('/process', body, more),
    /** Submits a job and gives its id. */
    async submit(body, more) {
      const answer = await server.post('/jobs', body, { key: newKey(), ...more });
      expect(answer.status).toBe(202);
      return answer.json.jobRecordId;
    },
    job: async (id, more) => (await server.get(`/jobs/${id}`, more)).json,
    async waitFor(id, jobStatus) {
      await expect.poll(() => server.job(id)).toMatchObject({ jobStatus });
      return server.job(id);
    },
    startWorker(workerOptions) {
      const worker = startWorker(api, workerOptions);
      onTestFinished(() => worker.stop({ graceMs: 0 }));
      return worker;
    },
  };
  return server;
}
