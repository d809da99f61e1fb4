import type { Deadline } from '../store/deadline.js';
import { CommitInDoubtError, TargetFailureError } from '../store/errors.js';
import type { NewJob, NewKey, Store, StoredKey, Work, Write, WriteOutcome } from '../store/store.js';
import { provesRollback, sqlStateOf } from './classify.js';
import { BEGIN, COMMIT, type Connection } from './connection.js';
import { type Database, insertRecords, JSON_RECORDS } from './database.js';
import type { Statement } from './driver.js';
import type { PostgresTx } from './guarded-tx.js';
import { RunningKeys } from './running-keys.js';
import { KEY_TAKEN } from './schema-v1.js';

/** The body of a transaction: a target's work, then statements of the store. */
interface Body {
  readonly work?: Work<PostgresTx> | undefined;
  readonly statements: readonly Statement[];
}

/** Jobs up to this size may be claimed in groups. */
const GROUPABLE_BYTES = 65_536;

export function createWrites(db: Database): Pick<Store<PostgresTx>, 'write' | 'findKey' | 'submitJob'> {
  const running = new RunningKeys();
  const takeKeySql = `SELECT ${db.schema}.take_key($1, $2, $3, $4, $5, $6)`;

  /** Without a target's work in between, this is one round trip: if the key is taken, the rest is skipped. */
  function writeKeyed(key: NewKey, namesJob: boolean, body: Body, deadline: Deadline): Promise<WriteOutcome> {
    return running.run(key.hash, deadline, (onDone) =>
      db.use(deadline, async (connection): Promise<WriteOutcome> => {
        for (;;) {
          const values = [String(deadline.remainingMs), key.hash, key.digest, key.api, key.response, String(namesJob)];
          const opening = [BEGIN, { text: takeKeySql, values, onDone, isHot: true }];
          try {
            if (body.work) {
              await connection.send(opening, deadline);
              await connection.run(body.work, deadline);
            }
            await connection.send([...(body.work ? [] : opening), ...body.statements, COMMIT], deadline);
            return 'committed';
          } catch (error) {
            if (sqlStateOf(error) !== KEY_TAKEN) throw error;
          }
          // A replay can lose the lock to another replay, so only the ledger can tell which this is.
          const found = await lookUp(connection, key.hash, true, deadline);
          if (found !== 'evicted') return found ?? 'in_progress';
        }
      }),
    );
  }

  /** The COMMIT goes apart, so that a failure before it is known to have stored nothing. */
  function writeUnkeyed(body: Body, deadline: Deadline): Promise<WriteOutcome> {
    return db.use(deadline, async (connection): Promise<WriteOutcome> => {
      await connection.send([BEGIN, db.limitTime(deadline.remainingMs), ...body.statements], deadline);
      if (body.work) await connection.run(body.work, deadline);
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

  async function lookUp(
    connection: Connection,
    hash: string,
    mayEvict: boolean,
    deadline: Deadline,
  ): Promise<StoredKey | 'evicted' | undefined> {
    const find = { text: `SELECT * FROM ${db.schema}.find_key($1, $2)`, values: [hash, String(mayEvict)], isHot: true };
    const [rows] = await db.transactOn(connection, deadline, find);
    const [digest, response, evicted] = rows?.[0] ?? [];
    if (digest) return { digest, response: response as string };
    return evicted === 't' ? 'evicted' : undefined;
  }

  return {
    write({ key, work, inline }: Write<PostgresTx>, deadline) {
      const body: Body = inline
        ? {
            statements: [{ ...insertRecords(inline.insert, JSON_RECORDS, inline.json, inline.principal), isHot: true }],
          }
        : { work, statements: [] };
      return key ? writeKeyed(key, false, body, deadline) : writeUnkeyed(body, deadline);
    },

    async findKey(hash, deadline) {
      if (running.isExecuting(hash)) return undefined;
      return (await db.use(deadline, (connection) => lookUp(connection, hash, false, deadline))) as
        | StoredKey
        | undefined;
    },

    submitJob(job: NewJob<PostgresTx>, deadline) {
      const { id, key, owner, correlationId, principal, context, payload } = job;
      const insert = {
        isHot: true,
        text: `INSERT INTO ${db.schema}.jobs
          (id, api, owner, key_hash, correlation_id, principal, context, payload, record_count, groupable)
          VALUES ($1, $2, decode($3, 'hex'), decode($4, 'hex'), $5, $6, $7, $8, $9, $10)`,
        values: [
          ...[id, key.api, owner, key.hash, correlationId, principal, context, payload],
          ...[String(job.recordCount), String(payload.length <= GROUPABLE_BYTES)],
        ],
      };
      return writeKeyed(key, true, { work: job.check, statements: [insert] }, deadline);
    },
  };
}
