// Jobs without startWorker: a queue of your own delivers their ids, and a cron picks up whatever it missed.
import { EventEmitter } from 'node:events';
import { createServer } from 'node:http';
import { createEtlApi, drainJobs, runJob } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { tableTarget } from 'etl-contract/postgres';
import { host, port, store, tenantOf } from './common.js';

// Stands in for pg-boss or BullMQ. It may deliver an id twice, or never: the job still runs exactly once.
const queue = new EventEmitter();

const api = createEtlApi({
  name: 'orders',
  store,
  target: tableTarget({ table: 'orders', jsonColumn: 'data' }),
  onJobDue: (jobId) => queue.emit('job', jobId),
});

queue.on('job', (jobId) => runJob(api, jobId).catch(console.error));

// Runs retries that have come due, and the jobs of processes that died.
setInterval(() => drainJobs(api).catch(console.error), 60_000);

createServer(nodeHandler(api, { principal: (request) => tenantOf(request.headers.authorization) })).listen(port, host);
