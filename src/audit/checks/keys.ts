import type { ProblemCode } from '../../problems/catalog.js';
import type { Answer } from '../answer.js';
import { type AuditedServer, newKey, POST_ROUTES } from '../audited-server.js';
import { CheckFailed } from '../check.js';
import { type RunnableCheck, recommended, required } from './define.js';

const CONCURRENT_REQUESTS = 6;

/** Commits the empty batch under a new key, and returns that key. */
export async function commit(server: AuditedServer, route: string, key = newKey()): Promise<string> {
  (await server.post(route, { key, what: 'with a new key' })).expectKeyed(false);
  return key;
}

export async function expectReuseRefused(server: AuditedServer, route: string, code: ProblemCode): Promise<void> {
  const key = await commit(server, route);
  (await server.post(route, { key, body: '[ ]', what: 'with a used key and other text' })).expectProblem(code);
  (await server.post(route, { key, what: 'with the first text again' })).expectKeyed(true);
}

export async function expectOneWinner(server: AuditedServer, route: string, inProgress: ProblemCode): Promise<void> {
  const key = newKey();
  const requests = Array.from({ length: CONCURRENT_REQUESTS }, () =>
    server.post(route, { key, what: 'beside others with its key' }),
  );
  // All must have ended before the next check starts, also when one fails.
  await Promise.allSettled(requests);
  const accepted = (await Promise.all(requests)).filter((answer) => !answer.is(inProgress));
  const isFirst = (answer: Answer): boolean => answer.header('idempotency-replayed') === 'false';
  for (const answer of accepted) answer.expectKeyed(!isFirst(answer));
  const winners = accepted.filter(isFirst).length;
  if (winners !== 1) {
    throw new CheckFailed(
      `POST ${route}: ${winners} of ${CONCURRENT_REQUESTS} requests with one key were executed, not 1`,
    );
  }
}

async function expectKeysRefused(server: AuditedServer, keys: Record<string, string>): Promise<void> {
  for (const route of POST_ROUTES) {
    for (const [name, key] of Object.entries(keys)) {
      (await server.post(route, { key, what: `with ${name}` })).expectProblem('etl_invalid_idempotency_key');
    }
  }
}

export const keyChecks: readonly RunnableCheck[] = [
  required('key.absent', 'a request without a key has no Idempotency-Replayed', async (server) => {
    const answer = await server.post('/process', { key: undefined, what: 'without a key' });
    answer.expectStatus(200).expectHeader('Idempotency-Replayed', undefined);
  }),

  required('key.replay', 'the same key and text give the same answer, marked as a replay', async (server) => {
    const key = await commit(server, '/process');
    const again = await server.post('/process', { key, what: 'sent again' });
    again.expectKeyed(true).expectMediaType('text/plain');
    again.expect(again.text === '', 'an empty body', again.text);
  }),

  required('key.reused', 'the same key with other text gets 422, and stays as it was', (server) =>
    expectReuseRefused(server, '/process', 'etl_idempotency_key_reused'),
  ),

  required('key.concurrent', 'of requests that race with one key, one is executed', (server) =>
    expectOneWinner(server, '/process', 'etl_idempotency_request_in_progress'),
  ),

  required('key.invalid', 'a key outside the profile gets 400', (server) =>
    expectKeysRefused(server, {
      'a key of 15 characters': newKey().slice(-15),
      'a key of 129 characters': newKey().padEnd(129, 'x'),
      'a slash in the key': `${newKey()}/x`,
      'an unclosed quote in the key': `"${newKey()}`,
    }),
  ),

  required('key.valid', 'keys of 16 to 128 characters are taken, and their case matters', async (server) => {
    const longest = `${newKey()}._:`.padEnd(128, 'x');
    for (const key of [newKey().slice(-16), longest, longest.toUpperCase()]) await commit(server, '/process', key);
  }),

  required('key.quoted', 'a quoted key and the same key bare are one key', async (server) => {
    const key = newKey();
    await commit(server, '/process', `"${key}"`);
    (await server.post('/process', { key, what: 'with the same key bare' })).expectKeyed(true);
  }),

  required('key.free-after-refusal', 'a refused request leaves its key free', async (server) => {
    for (const route of POST_ROUTES) {
      const key = newKey();
      (await server.post(route, { key, body: '[0]', what: 'with a bad record' })).expectProblem('etl_invalid_record');
      (await server.post(route, { key, what: 'mended, with the same key' })).expectKeyed(false);
    }
  }),

  required('key.per-endpoint', 'a key of /process is new to /jobs', async (server) => {
    const key = await commit(server, '/process');
    (await server.post('/jobs', { key, what: 'with a key of /process' })).expectKeyed(false);
  }),

  recommended('key.empty', 'an empty key is invalid, not absent', (server) =>
    expectKeysRefused(server, { 'an empty key': '' }),
  ),

  recommended('key.parameters', 'the parameters of a quoted key are ignored', async (server) => {
    const key = await commit(server, '/process');
    (await server.post('/process', { key: `"${key}";v=1`, what: 'with a parameter on its key' })).expectKeyed(true);
  }),
];
