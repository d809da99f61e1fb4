import { createEtlApi, startWorker } from 'etl-contract';
import { fastifyPlugin } from 'etl-contract/fastify';
import { tableTarget } from 'etl-contract/postgres';
import Fastify from 'fastify';
import { host, port, store, tenantOf } from './common.js';

const api = createEtlApi({ name: 'orders', store, target: tableTarget({ table: 'orders', jsonColumn: 'data' }) });
const worker = startWorker(api);

const app = Fastify();
app.register(fastifyPlugin(api, { principal: (request) => tenantOf(request.headers.authorization) }));
app.addHook('onClose', () => worker.stop());
await app.listen({ port, host });
