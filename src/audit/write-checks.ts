import { hash } from 'node:crypto';
import type { Answer } from './answer.js';
import { NotJudged } from './check.js';
import type { Probe } from './probe.js';
import { expectReceipt } from './receipt-checks.js';
import { type RunnableCheck, recommended, required } from './runnable-check.js';

const PREFIX = 'Processed: ';

function sampleOf({ options }: Probe): { body: string; records: Record<string, unknown>[] } {
  if (options.write === undefined) throw new NotJudged('needs a batch that may be stored (--write)');
  return { body: options.write, records: JSON.parse(options.write) };
}

/** The key comes from the batch, so that it is stored once however many checks and audits send it. */
async function sendSample(probe: Probe, path = '/process'): Promise<Answer> {
  const { body } = sampleOf(probe);
  const answer = await probe.post(path, { key: `audit-${hash('sha256', body)}`, body, what: 'with the batch' });
  if (answer.is('etl_invalid_record')) {
    throw answer.breach('the server refused a record. Each must be valid there, and new to a table with a key');
  }
  return answer.expectKeyed(answer.header('idempotency-replayed') === 'true');
}

const idsIn = ({ text }: Answer): string[] => text.split('\n').map((line) => line.slice(PREFIX.length));

/** The checks that send objects as records, which a server may store. */
export const writeChecks: readonly RunnableCheck[] = [
  required('write.batch', 'a batch gets a line for each record in order, and so does its replay', async (probe) => {
    const { records } = sampleOf(probe);
    const first = await sendSample(probe);
    const lines = first.text.split('\n');
    first.expect(lines.length === records.length, `${records.length} lines and no final newline`, first.text);
    // The server's owner may take the id from elsewhere, or let the index stand for it.
    const ids = new Set<unknown>(idsIn(first));
    const usesId = records.some(({ id }, index) => id !== String(index) && ids.has(id));
    for (const [index, line] of lines.entries()) {
      const id = records[index]?.id;
      const fits = usesId && typeof id === 'string' ? line === PREFIX + id : /^Processed: \S/.test(line);
      first.expect(fits, `"${PREFIX}" and the id of record ${index}`, line);
    }
    const again = (await sendSample(probe)).expectKeyed(true);
    again.expect(again.text === first.text, 'the first answer', again.text);
  }),

  recommended('write.receipt', "a batch's receipt has the ids of its lines", async (probe) => {
    const ids = idsIn(await sendSample(probe));
    expectReceipt(await sendSample(probe, '/process?receipt=true'), ids, []);
  }),

  required('write.record-rules', 'a bad id, or two names that differ only in case, get 422', async (probe) => {
    const { records } = sampleOf(probe);
    const [record = {}] = records;
    if (typeof record.id !== 'string') throw new NotJudged('the records of the batch have no string as "id"');
    // Such a server would rightly store the records below.
    const ids = idsIn(await sendSample(probe));
    const isByIndex = ids.every((id, index) => id === String(index));
    if (isByIndex || ids[0] !== record.id) throw new NotJudged('the server does not name records by their "id"');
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
      (await probe.post('/process', { body, what: `with ${name}` })).expectProblem('etl_invalid_record');
    }
  }),
];
