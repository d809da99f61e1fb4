import { hash } from 'node:crypto';
import type { Answer } from '../answer.js';
import type { AuditedServer } from '../audited-server.js';
import { CheckSkipped } from '../check.js';
import { type RunnableCheck, recommended, required } from './define.js';
import { expectReceipt } from './receipts.js';

const PREFIX = 'Processed: ';

function sampleOf({ options }: AuditedServer): { body: string; records: Record<string, unknown>[] } {
  if (options.write === undefined) throw new CheckSkipped('needs a batch that may be stored (--write)');
  return { body: options.write, records: JSON.parse(options.write) };
}

/** The key comes from the batch, so that it is stored once however many checks and audits send it. */
async function sendSample(server: AuditedServer, path = '/process'): Promise<Answer> {
  const { body } = sampleOf(server);
  const answer = await server.post(path, { key: `audit-${hash('sha256', body)}`, body, what: 'with the batch' });
  if (answer.is('etl_invalid_record')) {
    throw answer.failure('the server refused a record. Each must be valid there, and new to a table with a key');
  }
  return answer.expectKeyed(answer.header('idempotency-replayed') === 'true');
}

const idsIn = ({ text }: Answer): string[] => text.split('\n').map((line) => line.slice(PREFIX.length));

/** Only these checks send objects as records, which a server may store. */
export const writeChecks: readonly RunnableCheck[] = [
  required('write.batch', 'a batch gets a line for each record in order, and so does its replay', async (server) => {
    const { records } = sampleOf(server);
    const first = await sendSample(server);
    const lines = first.text.split('\n');
    first.expect(lines.length === records.length, `${records.length} lines and no final newline`, first.text);
    // With `recordId`, a host may take the id from another member, or use the record's index.
    const ids = new Set<unknown>(idsIn(first));
    const usesId = records.some(({ id }, index) => id !== String(index) && ids.has(id));
    for (const [index, line] of lines.entries()) {
      const id = records[index]?.id;
      const fits = usesId && typeof id === 'string' ? line === PREFIX + id : /^Processed: \S/.test(line);
      first.expect(fits, `"${PREFIX}" and the id of record ${index}`, line);
    }
    const again = (await sendSample(server)).expectKeyed(true);
    again.expect(again.text === first.text, 'the first answer', again.text);
  }),

  recommended('write.receipt', "a batch's receipt has the ids of its lines", async (server) => {
    const ids = idsIn(await sendSample(server));
    expectReceipt(await sendSample(server, '/process?receipt=true'), ids, []);
  }),

  required('write.record-rules', 'a bad id, or two names that differ only in case, get 422', async (server) => {
    const { records } = sampleOf(server);
    const [record = {}] = records;
    if (typeof record.id !== 'string') throw new CheckSkipped('the records of the batch have no string as "id"');
    // A server that takes its ids from elsewhere would rightly store the bad records below.
    const ids = idsIn(await sendSample(server));
    const isByIndex = ids.every((id, index) => id === String(index));
    if (isByIndex || ids[0] !== record.id) throw new CheckSkipped('the server does not name records by their "id"');
    const changes = {
      'no id': { id: undefined },
      'an empty id': { id: '' },
      'a space before the id': { id: ` ${record.id}` },
      'a line break in the id': { id: 'a\nb' },
      'an id of 257 characters': { id: 'a'.repeat(257) },
      'both id and ID': { ID: record.id },
    };
    for (const [name, change] of Object.entries(changes)) {
      const body = JSON.stringify([{ ...record, ...change }]);
      (await server.post('/process', { body, what: `with ${name}` })).expectProblem('etl_invalid_record');
    }
  }),
];
