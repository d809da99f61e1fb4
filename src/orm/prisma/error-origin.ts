// PostGIS and hstore raise XX000 for a text that they cannot read, and some poolers use the same code for their own troubles.
// classify.ts tells the two apart by the error's `routine`, which Prisma drops. So after such an error, this sends one more
// query. If the answer is that the transaction has failed, the error came from PostgreSQL.
import { isEcho } from '../../postgres/driver/classify.js';
import { sqlStateOf } from '../../store/error-facts.js';

type Query = (text: string, values: unknown[]) => Promise<object[]>;

export function tellingOrigin(query: Query): Query {
  return (text, values) =>
    query(text, values).catch(async (cause: Error) => {
      const code = sqlStateOf(cause);
      const isOfPostgres = code === 'XX000' && (await query('SELECT 1', []).then(() => false, isEcho));
      if (!isOfPostgres) throw cause;
      throw Object.assign(new Error(cause.message, { cause }), { code, severity: 'ERROR', routine: 'unknown' });
    });
}
