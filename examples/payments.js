// An ordinary route with the guarantee of a key: the payment, its answer and the key commit together.
import { EtlProblem, runOnce } from 'etl-contract';
import { parseIdempotencyKey } from 'etl-contract/idempotency';
import { renderProblem } from 'etl-contract/problems';
import express from 'express';
import { host, pool, port, store, tenantOf } from './common.js';

await pool.query('CREATE TABLE IF NOT EXISTS payments (id serial PRIMARY KEY, tenant text, cents integer NOT NULL)');

async function pay(tx, tenant, { cents }) {
  const { rows } = await tx.query('INSERT INTO payments (tenant, cents) VALUES ($1, $2) RETURNING *', [tenant, cents]);
  return rows[0];
}

const app = express();

app.post('/payments', express.json(), async (request, response) => {
  const principal = tenantOf(request.get('authorization'));
  const key = parseIdempotencyKey(request.get('idempotency-key'));
  const once = { scope: 'payments', principal, key, input: request.body };
  const { result, replayed } = await runOnce(store, once, (tx) => pay(tx, principal, request.body));
  response.status(201).set('idempotency-replayed', String(replayed)).json(result);
});

app.use((error, request, response, next) => {
  if (!(error instanceof EtlProblem)) return next(error);
  const { status, headers, body } = renderProblem(error, { instance: request.path });
  response.writeHead(status, headers).end(body);
});

app.listen(port, host);
