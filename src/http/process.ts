import { randomUUID } from 'node:crypto';
import { hashKey } from '../idempotency/digest.js';
import { parseIdempotencyKey } from '../idempotency/key.js';
import { targetWork } from '../ingest/target-work.js';
import { type Exchange, identify, requirePrincipal } from './exchange.js';
import { takeIn } from './intake.js';
import type { EtlResponse } from './messages.js';

/** `POST /process`. The ledger keeps a line that marks the request, and then the ids, one to a line. */
export async function processBatch(exchange: Exchange): Promise<EtlResponse> {
  const { name: api, store, target, allowAnonymous } = exchange.server.settings;
  const identity = await identify(exchange);
  const header = exchange.request.header('idempotency-key');
  if (!allowAnonymous) requirePrincipal(identity);
  const hash =
    header === undefined ? undefined : hashKey(api, requirePrincipal(identity), 'process', parseIdempotencyKey(header));

  const mark = `${randomUUID().slice(-12)}\n`;
  const stored = await takeIn(exchange, {
    identity,
    keyHash: hash,
    inProgress: 'etl_idempotency_request_in_progress',
    reused: 'etl_idempotency_key_reused',
    plan(batch, digest) {
      const response = mark + batch.ids.join('\n');
      const write = {
        key: hash === undefined ? undefined : { api, hash, digest, response },
        work: targetWork(target, target.inline ? batch.bytes : batch, identity),
        inline: target.inline && { insert: target.inline, json: batch.bytes, principal: identity.principal },
      };
      return { response, store: () => store.write(write, exchange.deadline) };
    },
  });

  // By the mark, so that a request whose own commit was found on a second try does not count as a replay.
  const replayed = !stored.startsWith(mark);
  const ids = stored.slice(mark.length);
  const headers: Record<string, string> = { 'content-type': 'text/plain; charset=utf-8' };
  if (hash !== undefined) headers['idempotency-replayed'] = String(replayed);
  return { status: 200, headers, body: ids && `Processed: ${ids.replaceAll('\n', '\nProcessed: ')}` };
}
