// The server and the worker of the snapshot's benchmark. It answers any message with the peak of its memory.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import pg from 'pg';
import { createEtlApi, startWorker } from '../dist/index.js';
import { nodeHandler } from '../dist/node.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';

const { databaseUrl, table, columns } = JSON.parse(process.argv[2]);
const store = postgresStore(new pg.Pool({ connectionString: databaseUrl, application_name: table }));
const onConflict = { key: ['tenant', 'id'], action: 'update' };
const target = tableTarget({ table, columns, principalColumn: 'tenant', onConflict, snapshots: true });
const api = createEtlApi({ name: table, store, target, loads: true, maxLoadBytes: 16 * 2 ** 30 });
startWorker(api);
const server = createServer(nodeHandler(api, { principal: () => 'tenant-1' }));
server.listen(0, '127.0.0.1', () => process.send(`http://127.0.0.1:${server.address().port}/api/etl`));
process.on('message', () => process.send(1024 * /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]));
process.on('disconnect', () => process.exit());
