// The server of the loader's benchmark: `tableTarget` into typed columns.
import { createServer } from 'node:http';
import pg from 'pg';
import { createEtlApi } from '../dist/index.js';
import { nodeHandler } from '../dist/node.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';

const { databaseUrl, table, columns } = JSON.parse(process.argv[2]);
const store = postgresStore(new pg.Pool({ connectionString: databaseUrl }));
const api = createEtlApi({ name: table, store, target: tableTarget({ table, columns }) });
const server = createServer(nodeHandler(api, { principal: () => 'tenant-1' }));
server.listen(0, '127.0.0.1', () => process.send(`http://127.0.0.1:${server.address().port}/api/etl`));
process.on('disconnect', () => process.exit());
