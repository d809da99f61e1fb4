import type { Deadline } from '../../internal/deadline.js';
import { CommitInDoubtError, TargetFailureError } from '../../store/errors.js';
import type { Store, Work, Write, WriteOutcome } from '../../store/store.js';
import type { InlineInsert } from '../../store/target.js';
import { provesRollback, sqlStateOf } from '../drivers/classify.js';
import type { Statement } from '../drivers/driver.js';
import type { PostgresTx } from '../drivers/guarded-tx.js';
import { BEGIN, COMMIT } from '../transaction/connection.js';
import { type Database, insertRecords, JSON_RECORDS } from '../transaction/database.js';
import { KeyedWrites } from './keyed-writes.js';

/** Jobs up to this size may be claimed in groups. */
const SMALL_JOB_BYTES = 65_536;

export function createWrites(db: Database): Pick<Store<PostgresTx>, 'write' | 'findKey' | 'submitJob'> {
  const keyed = new KeyedWrites(db);
  const insertJobSql = `INSERT INTO ${db.schema}.jobs
    (id, api, owner, key_hash, correlation_id, principal, context, payload, record_count, groupable)
    VALUES ($1, $2, decode($3, 'hex'), decode($4, 'hex'), $5, $6, $7, $8, $9, $10)`;

  return {
    write({ key, work, inline }, deadline) {
      const statements = inline ? [inlineStatement(inline)] : [];
      const ownWork = inline ? undefined : work;
      if (!key) return writeUnkeyed(db, statements, ownWork, deadline);
      return keyed.write({
        key,
        namesJob: false,
        work: ownWork,
        statements,
        bytes: inline?.json.length ?? 0,
        deadline,
      });
    },

    findKey: (hash, deadline) => keyed.find(hash, deadline),

    submitJob({ id, key, owner, correlationId, principal, context, payload, recordCount, check }, deadline) {
      const bytes = payload.length;
      const facts = [String(recordCount), String(bytes <= SMALL_JOB_BYTES)];
      const values = [id, key.api, owner, key.hash, correlationId, principal, context, payload, ...facts];
      const statements = [{ text: insertJobSql, values, isHot: true }];
      return keyed.write({ key, namesJob: true, work: check, statements, bytes, deadline });
    },
  };
}

const inlineSql = new WeakMap<InlineInsert, string>();

function inlineStatement({ insert, json, principal }: NonNullable<Write<unknown>['inline']>): Statement {
  const text = inlineSql.get(insert) ?? insertRecords(insert, JSON_RECORDS, json, principal).text;
  inlineSql.set(insert, text);
  // Prepared, the principal's parameter would keep its column's old type after an ALTER TABLE.
  return insert.principalColumn ? { text, values: [json, principal] } : { text, values: [json], isHot: true };
}

/** The COMMIT goes apart, so that a failure before it is known to have stored nothing. */
function writeUnkeyed(
  db: Database,
  statements: readonly Statement[],
  work: Work<PostgresTx> | undefined,
  deadline: Deadline,
): Promise<WriteOutcome> {
  return db.use(deadline, async (connection): Promise<WriteOutcome> => {
    await connection.send([BEGIN, db.limitTime(deadline.remainingMs), ...statements], deadline);
    if (work) await connection.run(work, deadline);
    connection.check(deadline);
    try {
      await connection.send([COMMIT], deadline);
    } catch (error) {
      if (provesRollback(error) || (error instanceof TargetFailureError && !sqlStateOf(error))) throw error;
      throw new CommitInDoubtError('The database did not confirm the COMMIT', { cause: error });
    }
    return 'committed';
  });
}
