// PostgreSQL itself keeps the tenants apart. `around` names the tenant in each transaction, of a request or of a job.
import { createServer } from 'node:http';
import { createEtlApi, startWorker } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { tableTarget } from 'etl-contract/postgres';
import { host, pool, port, store, tenantOf } from './common.js';

// Your own migrations would do this. The role is needed since a table's owner and a superuser pass every policy.
await pool.query(`DO $$ BEGIN
  IF to_regrole('etl_tenant') IS NULL THEN CREATE ROLE etl_tenant ROLE CURRENT_USER; END IF;
  IF to_regclass('notes') IS NOT NULL THEN RETURN; END IF;
  CREATE TABLE notes (tenant text DEFAULT current_setting('app.tenant'), id text, text text, PRIMARY KEY (tenant, id));
  ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
  CREATE POLICY own_rows ON notes USING (tenant = current_setting('app.tenant'));
  GRANT SELECT, INSERT ON notes TO etl_tenant;
END $$`);

const api = createEtlApi({
  name: 'notes',
  store,
  target: tableTarget({ table: 'notes', columns: ['id', 'text'] }),
  async around({ tx, principal }, run) {
    // `true` keeps both settings to this transaction, so the next user of the connection has neither.
    await tx.query(`SELECT set_config('role', 'etl_tenant', true), set_config('app.tenant', $1, true)`, [principal]);
    return run();
  },
});

createServer(nodeHandler(api, { principal: (request) => tenantOf(request.headers.authorization) })).listen(port, host);
startWorker(api);
