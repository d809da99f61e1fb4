// The statements that add a key to the ledger. Each request sends some, so their texts are put together only once.
import type { NewKey } from '../../store/key-store.js';
import type { Parameter, Statement } from '../driver/driver.js';
import { OWN_ROLE } from '../transaction/after-work.js';

/** An SQL expression that inserts the key, and is false if the key is not free. Its parameters are those of `addKeyValues`. */
export const addKeySql = (schema: string, namesJob: boolean): string =>
  `${schema}.add_key($1::text, $2, $3, $4, $5, $6, ${namesJob}, $7)`;

/** `timeoutMs` is left out if an earlier statement has limited the time, and `result` unless it is known before the work runs. */
export function addKeyValues(key: NewKey, timeoutMs?: number, result?: string): Parameter[] {
  return [timeoutMs?.toString(), key.hash, key.digest, key.api, key.mark, key.response, result];
}

export class KeyStatements {
  private readonly texts: Record<'add' | 'addOrFail' | 'lockOrFail' | 'insertOrFail' | 'save', string>;

  constructor(schema: string) {
    const fail = `${schema}.refuse_taken_key()`;
    // The functions are called in a condition that is never true, so that no row is sent back.
    const orFail = (call: string): string => `SELECT WHERE (${call} OR ${fail}) IS NULL`;
    this.texts = {
      add: `SELECT ${OWN_ROLE}, ${addKeySql(schema, false)}`,
      addOrFail: orFail(addKeySql(schema, false)),
      lockOrFail: orFail(`${schema}.lock_key($1, $2)`),
      // A replay locks the key's row for a moment and then fails, so no row is ever updated. Without ON CONFLICT, it would
      // leave a dead row and log a unique violation.
      insertOrFail: `INSERT INTO ${schema}.keys (hash, digest, api, mark, response, names_job, result)
        VALUES (decode($1, 'hex'), decode($2, 'hex'), $3, $4, $5, false, $6)
        ON CONFLICT (hash) DO UPDATE SET mark = NULL WHERE ${fail}`,
      // `save_result` returns the result, which may be large. `IS NULL` keeps it from being sent back.
      save: `SELECT ${schema}.save_result($1, $2) IS NULL`,
    };
  }

  /** Limits the transaction's time and adds the key. It selects `OWN_ROLE`, and then whether the key was free. */
  add(key: NewKey, timeoutMs: number): Statement {
    return { text: this.texts.add, values: addKeyValues(key, timeoutMs), isHot: true };
  }

  /**
   * Does the same, but fails with `KEY_TAKEN` if the key is not free. `isDirect` says that the connection prepares statements and
   * sends them together. A plain INSERT is then quicker than `add_key`. The time limit needs a statement of its own before
   * it, since an INSERT waits for the table's lock before any of it runs.
   */
  addOrFail(key: NewKey, timeoutMs: number, result: string | undefined, isDirect: boolean): Statement[] {
    const { texts } = this;
    const values = addKeyValues(key, timeoutMs, result);
    if (!isDirect) return [{ text: texts.addOrFail, values, isHot: true }];
    return [
      { text: texts.lockOrFail, values: values.slice(0, 2), isHot: true },
      { text: texts.insertOrFail, values: values.slice(1), isHot: true },
    ];
  }

  saveResult({ hash }: NewKey, result: string): Statement {
    return { text: this.texts.save, values: [hash, result], isHot: true };
  }
}
