import { randomUUID } from 'node:crypto';
import { forEachAnswer, mustKeepContract, type RunnableCheck, recommended, required } from './define.js';

export const responseChecks: readonly RunnableCheck[] = [
  recommended('response.correlation-echo', "Correlation-Id is the caller's, or else its trace id", async (server) => {
    const id = randomUUID().replaceAll('-', '');
    for (const [name, value] of Object.entries({ 'Correlation-Id': id, traceparent: `00-${id}-${id.slice(16)}-00` })) {
      const answer = await server.post('/process', { headers: { [name]: value }, what: `with ${name}` });
      answer.expectHeader('Correlation-Id', id);
    }
  }),

  required(
    'response.no-store',
    'every response has Cache-Control: no-store',
    forEachAnswer(mustKeepContract, (answer) => {
      const value = answer.header('cache-control');
      answer.expect(/(^|,)\s*no-store\s*(,|$)/i.test(value ?? ''), 'Cache-Control: no-store', value);
    }),
  ),

  recommended(
    'response.nosniff',
    'every response has X-Content-Type-Options: nosniff',
    forEachAnswer(mustKeepContract, (answer) => answer.expectHeader('X-Content-Type-Options', 'nosniff')),
  ),

  recommended(
    'response.correlation-id',
    'every response has a Correlation-Id',
    forEachAnswer(mustKeepContract, (answer) =>
      answer.expect(answer.header('correlation-id'), 'a Correlation-Id', undefined),
    ),
  ),
];
