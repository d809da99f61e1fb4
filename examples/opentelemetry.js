// Turns the library's events and queue figures into OpenTelemetry metrics, printed once a second.
import { subscribe } from 'node:diagnostics_channel';
import { createServer } from 'node:http';
import { ConsoleMetricExporter, MeterProvider, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics';
import { createEtlApi, startWorker } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { tableTarget } from 'etl-contract/postgres';
import { host, port, store, tenantOf } from './common.js';

const reader = new PeriodicExportingMetricReader({ exporter: new ConsoleMetricExporter(), exportIntervalMillis: 1000 });
const meter = new MeterProvider({ readers: [reader] }).getMeter('etl-contract');

for (const kind of ['request', 'job']) {
  const duration = meter.createHistogram(`etl.${kind}.duration`, { unit: 'ms' });
  const records = meter.createCounter(`etl.${kind}.records`);
  subscribe(`etl-contract:${kind}`, ({ api, route, outcome, errorCode, durationMs, recordCount }) => {
    const attributes = { api, outcome, ...(route && { route }), ...(errorCode && { 'error.type': errorCode }) };
    duration.record(durationMs, attributes);
    records.add(recordCount, attributes);
  });
}

const api = createEtlApi({ name: 'orders', store, target: tableTarget({ table: 'orders', jsonColumn: 'data' }) });

const depth = meter.createObservableGauge('etl.queue.depth');
const oldest = meter.createObservableGauge('etl.queue.oldest_age', { unit: 'ms' });
meter.addBatchObservableCallback(
  async (observer) => {
    const { pending, oldestPendingMs } = await api.queueStats();
    observer.observe(depth, pending);
    observer.observe(oldest, oldestPendingMs);
  },
  [depth, oldest],
);

createServer(nodeHandler(api, { principal: (request) => tenantOf(request.headers.authorization) })).listen(port, host);
startWorker(api);
