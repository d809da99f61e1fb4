import { createServer } from 'node:http';
import { createEtlApi, startWorker } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { tableTarget } from 'etl-contract/postgres';
import { host, port, store, tenantOf } from './common.js';

const api = createEtlApi({ name: 'orders', store, target: tableTarget({ table: 'orders', jsonColumn: 'data' }) });
const ingest = nodeHandler(api, { principal: (request) => tenantOf(request.headers.authorization) });

createServer((request, response) => {
  ingest(request, response, () => response.end('Every other route is yours.\n'));
}).listen(port, host);
startWorker(api);
