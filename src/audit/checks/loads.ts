// Every part here is empty or has no object, so no row is added. No load here is a snapshot, which would remove rows.
import type { Answer } from '../answer.js';
import { type AuditedServer, newKey } from '../audited-server.js';
import { type RunnableCheck, recommended } from './define.js';
import { jobIdIn } from './jobs.js';

const PARTS = '/loads/parts';

async function sendPart(server: AuditedServer, key: string, body = '[]'): Promise<string> {
  await server.needsRoute(PARTS);
  const answer = (await server.post(PARTS, { key, body, what: `with ${body}` })).expectStatus(200);
  const { partId } = answer.expectMediaType('application/json').json;
  answer.expect(typeof partId === 'string' && partId !== '', 'a partId', partId);
  return partId as string;
}

function submit(server: AuditedServer, key: string, parts: readonly string[], what: string): Promise<Answer> {
  return server.post('/loads', { key, body: JSON.stringify({ parts }), what });
}

export const loadChecks: readonly RunnableCheck[] = [
  recommended('load.part', 'a part is checked as a batch is, and needs a key', async (server) => {
    await server.needsRoute(PARTS);
    (await server.post(PARTS, { body: '[0]', what: 'with a bad record' })).expectProblem('etl_invalid_record');
    (await server.post(PARTS, { key: undefined, what: 'without a key' })).expectProblem('etl_invalid_idempotency_key');
  }),

  recommended('load.submit', 'a list of parts gets 202, and its job has a status', async (server) => {
    const key = newKey();
    const parts = [await sendPart(server, key), await sendPart(server, key, '[ ]')];
    const answer = (await submit(server, key, parts, 'with two parts')).expectKeyed(false);
    const path = `/jobs/${jobIdIn(answer)}`;
    const { statusUrl } = answer.json;
    answer.expect(String(statusUrl).endsWith(path), 'a statusUrl of /jobs/{id}', statusUrl);
    answer.expect(
      answer.header('location') === statusUrl,
      'a Location that equals statusUrl',
      answer.header('location'),
    );
    (await server.get(path, { what: 'of a load' })).expectStatus(200);
  }),

  recommended('load.replay', 'a load that is sent again from its first part names the same job', async (server) => {
    const key = newKey();
    const first = (await submit(server, key, [await sendPart(server, key)], 'with one part')).expectKeyed(false);
    const again = (await submit(server, key, [await sendPart(server, key)], 'sent again')).expectKeyed(true);
    again.expect(again.json.jobRecordId === jobIdIn(first), 'the first jobRecordId', again.json.jobRecordId);
    const other = await submit(server, key, [await sendPart(server, key, '[ ]')], 'with a used key and another part');
    other.expectProblem('etl_job_submission_key_reused');
  }),

  recommended('load.invalid', 'a load with an unknown member or with onInvalid=skip gets 400', async (server) => {
    await server.needsRoute(PARTS);
    const requests = [
      ['/loads', '{"parts":[],"unknown":1}', 'with an unknown member'],
      ['/loads?onInvalid=skip', '{"parts":[]}', 'with no parts'],
      [`${PARTS}?onInvalid=skip`, '[0]', 'with a bad record'],
    ] as const;
    for (const [path, body, what] of requests)
      (await server.post(path, { body, what })).expectProblem('etl_invalid_load');
  }),

  recommended('load.part-not-found', 'a part that was sent under another key gets 422', async (server) => {
    const parts = [await sendPart(server, newKey())];
    (await submit(server, newKey(), parts, 'with a part of another key')).expectProblem('etl_load_part_not_found');
  }),

  recommended('load.owner', "another principal's part gets the same 422", async (server) => {
    server.needsOtherPrincipal();
    const key = newKey();
    const body = JSON.stringify({ parts: [await sendPart(server, key)] });
    const answer = await server.post('/loads', { key, body, as: 'second', what: "with another principal's part" });
    answer.expectProblem('etl_load_part_not_found');
  }),
];
