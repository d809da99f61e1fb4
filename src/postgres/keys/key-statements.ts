// The statements that add a key to the ledger. Each request sends some, so their texts are put together only once.
import type { NewKey } from '../../store/key-store.js';
import type { KeyInsert } from '../../store/shortcut.js';
import type { Parameter, Statement } from '../driver/driver.js';
import { offWhilePlanned } from '../planner.js';
import { OWN_ROLE } from '../transaction/after-work.js';

/** An SQL expression that inserts the key, and is false if the key is not free. Its parameters are those of `addKeyValues`. */
export const addKeySql = (schema: string, namesJob: boolean): string =>
  `${schema}.add_key($1::text, $2, $3, $4, $5, $6, ${namesJob}, $7)`;

/** `timeoutMs` is left out if an earlier statement has limited the time, and `result` unless it is known before the work runs. */
export function addKeyValues(key: NewKey, timeoutMs?: number, result?: string): Parameter[] {
  return [timeoutMs?.toString(), ...valuesOf(key), result];
}

const valuesOf = ({ hash, digest, api, mark, response }: NewKey): Parameter[] => [hash, digest, api, mark, response];

/** SQL for a key's row without its result. Its parameters are those of `valuesOf`, and come after `count` others. */
function rowAfter(count: number): string {
  const [hash, digest, ...texts] = [1, 2, 3, 4, 5].map((number) => `$${count + number}::text`);
  return `decode(${hash}, 'hex'), decode(${digest}, 'hex'), ${texts.join(', ')}, false`;
}

type TextName =
  | 'add'
  | 'lock'
  | 'insertIfLocked'
  | 'addOrFail'
  | 'lockOrFail'
  | 'insertOrFail'
  | 'reserve'
  | 'failIfCommitted'
  | 'find'
  | 'beforeFind'
  | 'findDirectly'
  | 'save';

/**
 * In these methods, `isDirect` says that the connection prepares statements and sends them together. It is then quicker to
 * spell out what a function of the schema would do. Elsewhere the planner would have to go through all that for each request.
 * A plain INSERT waits for its table's lock before any of it runs, so the time limit then needs a statement of its own.
 */
export class KeyStatements {
  private readonly texts: Record<TextName, string>;
  private readonly insertAround: KeyInsert['around'];

  constructor(schema: string) {
    const fail = `${schema}.refuse_taken_key()`;
    // The functions are called in a condition that is never true, so that no row is sent back.
    const orFail = (call: string): string => `SELECT WHERE (${call} OR ${fail}) IS NULL`;
    const insert = `INSERT INTO ${schema}.keys (hash, digest, api, mark, response, names_job, result)`;
    const [limitTime, hasKey] = [`${schema}.limit_time($1::text) IS NOT NULL`, `${schema}.has_key($2::text)`];
    this.texts = {
      add: `SELECT ${OWN_ROLE}, ${addKeySql(schema, false)}`,
      // An INSERT waits for its table before its WHERE runs, as it must behind a CREATE INDEX. A 409 must not wait for that.
      lock: `SELECT ${OWN_ROLE}, ${schema}.lock_key($1, $2) OR ${schema}.refuse_to_wait_for_ledger()`,
      // This asks for the key's lock again, and inserts only if the transaction now has it. The key has no result yet.
      insertIfLocked: `${insert} SELECT ${rowAfter(0)}, NULL WHERE ${schema}.lock_key(NULL, $1::text) ON CONFLICT DO NOTHING`,
      addOrFail: orFail(addKeySql(schema, false)),
      lockOrFail: orFail(`${schema}.lock_key($1, $2)`),
      // A replay locks the key's row for a moment and then fails, so no row is ever updated. Without ON CONFLICT, it would
      // leave a dead row and log a unique violation.
      insertOrFail: `${insert} VALUES (${rowAfter(0)}, $6) ON CONFLICT (hash) DO UPDATE SET mark = NULL WHERE ${fail}`,
      // CASE makes sure that the ledger is read only after the time is limited and the key is locked.
      reserve: orFail(
        `CASE WHEN ${limitTime} AND ${schema}.lock_key(NULL, $2::text) THEN NOT ${hasKey} ELSE false END`,
      ),
      // This is a statement of its own, so that it sees what was committed before the key was locked. The first condition is
      // never true. It only makes the plan use the index, even if the ledger is still small.
      failIfCommitted: `SELECT WHERE ${offWhilePlanned(['enable_seqscan'], `${schema}.keys`, schema)} IS NULL
        OR (SELECT ${fail} FROM ${schema}.keys WHERE hash = decode($1, 'hex'))`,
      // Not every ORM can give a row that has no column.
      find: `SELECT true AS is_found WHERE CASE WHEN ${limitTime} THEN ${hasKey} END`,
      // This makes two settings, in a condition that is never true so that no row is sent back.
      // - `enable_seqscan` is off, since a plan that was made while the ledger was small would go on to read all of it.
      // - To read one key, a transaction can wait only for a lock on the whole table, so `lock_timeout` is limit enough. Where
      //   the host has set that itself or has another isolation level, `limit_time` deals with it.
      beforeFind: `SELECT WHERE concat(set_config('enable_seqscan', 'off', true),
        CASE current_setting('lock_timeout') || ' ' || current_setting('transaction_isolation')
        WHEN '0 read committed' THEN set_config('lock_timeout', $1, true) ELSE ${schema}.limit_time($1) END) IS NULL`,
      findDirectly: `SELECT FROM ${schema}.keys WHERE hash = decode($1, 'hex')`,
      save: `SELECT ${schema}.save_result($1, $2)`,
    };
    this.insertAround = (query, count) =>
      `${insert} SELECT ${rowAfter(count)}, result FROM (${query}) AS work (result) RETURNING result`;
  }

  /**
   * Limits the transaction's time, and adds the key if it is free. `select` gives `OWN_ROLE`. If there is an `insert`, the key was
   * free if that adds a row. Otherwise the next column of `select` tells. They fail with `KEY_TAKEN` only in the rare case that
   * the key is in progress and the ledger is locked.
   */
  add(key: NewKey, timeoutMs: number, isDirect: boolean): { select: Statement; insert?: Statement } {
    const { texts } = this;
    if (!isDirect) return { select: { text: texts.add, values: addKeyValues(key, timeoutMs), isHot: true } };
    return {
      select: { text: texts.lock, values: [String(timeoutMs), key.hash], isHot: true },
      insert: { text: texts.insertIfLocked, values: valuesOf(key), isHot: true },
    };
  }

  /** Limits the time and adds the key with its result, but fails with `KEY_TAKEN` whenever the key is not free. */
  addOrFail(key: NewKey, timeoutMs: number, result: string, isDirect: boolean): Statement[] {
    const { texts } = this;
    if (!isDirect) return [{ text: texts.addOrFail, values: addKeyValues(key, timeoutMs, result), isHot: true }];
    return [
      { text: texts.lockOrFail, values: [String(timeoutMs), key.hash], isHot: true },
      { text: texts.insertOrFail, values: [...valuesOf(key), result], isHot: true },
    ];
  }

  /** Limits the time, locks the key, and fails with `KEY_TAKEN` if it is not free. A later statement must use `insertOf`. */
  reserveOrFail({ hash }: NewKey, timeoutMs: number, isDirect: boolean): Statement[] {
    const { texts } = this;
    const values = [String(timeoutMs), hash];
    if (!isDirect) return [{ text: texts.reserve, values, isHot: true }];
    return [
      { text: texts.lockOrFail, values, isHot: true },
      { text: texts.failIfCommitted, values: [hash], isHot: true },
    ];
  }

  insertOf(key: NewKey): KeyInsert {
    return { values: valuesOf(key), around: this.insertAround };
  }

  /** These must be a whole transaction. They limit its time, and the last gives a row if the key is committed. */
  find(hash: string, timeoutMs: number, isDirect: boolean): Statement[] {
    const { texts } = this;
    if (!isDirect) return [{ text: texts.find, values: [String(timeoutMs), hash], isHot: true }];
    return [
      { text: texts.beforeFind, values: [String(timeoutMs)], isHot: true },
      { text: texts.findDirectly, values: [hash], isHot: true },
    ];
  }

  saveResult({ hash }: NewKey, result: string): Statement {
    return { text: this.texts.save, values: [hash, result], isHot: true };
  }
}
