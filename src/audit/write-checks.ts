import { NotJudged } from './check.js';
import { newKey, type Probe } from './probe.js';
import { type RunnableCheck, required } from './runnable-check.js';

function sampleOf({ options }: Probe): { body: string; records: Record<string, unknown>[] } {
  if (options.write === undefined) throw new NotJudged('needs a batch that may be stored (--write)');
  return { body: options.write, records: JSON.parse(options.write) };
}

/** The checks that send objects as records, which a server may store. */
export const writeChecks: readonly RunnableCheck[] = [
  required('write.batch', 'a batch gets a line for each record in order, and so does its replay', async (probe) => {
    const { body, records } = sampleOf(probe);
    const key = newKey();
    const first = (await probe.post('/process', { key, body, what: 'with the batch' })).expectKeyed(false);
    const lines = first.text.split('\n');
    first.expect(lines.length === records.length, `${records.length} lines and no final newline`, first.text);
    for (const [index, line] of lines.entries()) {
      // The server's owner may take the id from elsewhere.
      const id = records[index]?.id;
      const fits = typeof id === 'string' ? line === `Processed: ${id}` : /^Processed: \S/.test(line);
      first.expect(fits, `"Processed: " and the id of record ${index}`, line);
    }
    const again = (await probe.post('/process', { key, body, what: 'with the batch again' })).expectKeyed(true);
    again.expect(again.text === first.text, 'the first answer', again.text);
  }),

  required('write.record-rules', 'a bad id, or two names that differ only in case, get 422', async (probe) => {
    const [record = {}] = sampleOf(probe).records;
    if (typeof record.id !== 'string') throw new NotJudged('the records of the batch have no string as "id"');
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
