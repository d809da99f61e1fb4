// Finds and removes the rows that no record of a snapshot names. Each statement here reads all the principal's rows.
import { UsageError } from '../../internal/usage-error.js';
import type { Statement } from '../../postgres/driver/driver.js';
import { literal, quote } from '../../postgres/identifier.js';
import { restore, turnOff } from '../../postgres/planner.js';
import { listOf } from '../../problems/details.js';
import { EtlProblem, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { TextRow } from '../../store/tx-lookup.js';
import type { Table } from '../catalog/table.js';
import { refusalOf } from '../rows/faults.js';
import { INTEGRITY_VIOLATION } from '../script/program.js';
import { deleteRows } from '../statement/deletes.js';
import { storedRows } from '../statement/expressions.js';
import { type NamedQuery, selectAfter } from '../statement/with.js';
import { valueOfText } from '../values/casts.js';
import { type Keys, MISSING, NAMED } from './keys.js';
import type { UseDb } from './use-db.js';

/**
 * PostgreSQL's statistics know nothing of the rows that the snapshot has just written. If it took them for a few and chose a
 * nested loop, a statement would run for hours.
 */
const NESTED_LOOPS = ['enable_nestloop'];

const REMOVED = '"etl.removed"';
/** SQL for the number of rows that `removal` has removed. */
export const COUNT_REMOVED = `(SELECT count(*) FROM ${REMOVED})`;

/** No record is at fault, so the pointer leads to the whole load. */
function stillInUse(cause?: unknown): EtlProblem {
  const detail = 'has no record for a row that cannot be removed, since other data depends on it';
  return new EtlProblem('etl_invalid_record', { errors: [{ pointer: '', rule: 'missing_row_in_use', detail }], cause });
}

export class MissingRows {
  /** How many there are, once `find` has run. */
  count = 0;
  /** How many of them are gone, once they have been removed. A trigger may keep some. */
  removed: number | undefined;
  private readonly stored: string;
  private readonly isOwn: string;
  /** SQL for whether a row would be missing if no record named it. */
  private readonly isAtStake: string;

  constructor(
    private readonly useDb: UseDb,
    private readonly table: Table,
    private readonly keys: Keys,
    principal: string,
    /** The statements that check deferred constraints after a removal, unless that is left for later. */
    private readonly checks: readonly Statement[],
  ) {
    const { principalColumn: column, softDelete } = table;
    this.stored = `${storedRows(table)} AS stored`;
    this.isOwn = column ? `${quote(column.name)} = ${valueOfText(column, `${literal(principal)}::text`)}` : 'true';
    this.isAtStake = `${this.isOwn} AND ${keys.canBeNamed} AND NOT ${softDelete?.isDeleted('stored') ?? 'false'}`;
  }

  countRowsAtStake(): Promise<number> {
    return this.countOf(`SELECT FROM ${this.stored} WHERE ${this.isAtStake}`);
  }

  /** Fills `MISSING`. Every record's key must be in `NAMED` by now. */
  async find(): Promise<void> {
    const { keys } = this;
    await this.useDb((db) => db.run([{ text: `ANALYZE ${NAMED} (${keys.columns})` }]));
    this.count = await this.ask(`WITH "etl.found" AS (
      INSERT INTO ${MISSING} SELECT ${keys.ofRow} FROM ${this.stored} WHERE ${this.isAtStake} AND NOT ${keys.isIn(NAMED)}
      RETURNING 1) SELECT count(*)::text AS found FROM "etl.found"`);
    if (this.count === 0) this.removed = 0;
  }

  /**
   * Refuses the rows that stay and still point to a missing row, through a foreign key that records feed. Removing the missing
   * row would fail, or would cascade to them. A row whose record `isWaiting` may still change, and is not refused. `maxWaiting`
   * is how many such rows to expect at most.
   */
  async refusePointingRows(isWaiting: (index: number) => boolean = () => false, maxWaiting = 0): Promise<void> {
    const { table, keys } = this;
    for (const { columns, references } of table.softDelete ? [] : table.facts.constraints) {
      const fed = columns.filter((name) => table.isFromRecord(name));
      if (!references || fed.length === 0) continue;
      const found = await this.run(`SELECT max(etl_index)::text AS found
        FROM ${this.stored} LEFT JOIN ${NAMED} ON ${keys.isSameRow}
        WHERE (${columns.map(quote)}) IN (SELECT ${references.map(quote)} FROM ${this.stored} WHERE ${this.isMissing})
          AND NOT ${keys.isIn(MISSING)}
        GROUP BY ${keys.columns} ORDER BY max(etl_index) LIMIT ${maxWaiting + MAX_INPUT_ERRORS + 1}`);
      const members = fed.flatMap((name) => table.plan.members.get(name) ?? []);
      const through = members.length > 0 ? ` in ${listOf(members, 'and')}` : '';
      const fault = {
        rule: 'constraint_foreign_key',
        detail: `points${through} to a row that the snapshot does not have`,
      };
      const indexes = found.flatMap(([index]) => (index && !isWaiting(Number(index)) ? Number(index) : []));
      if (indexes.length > 0) throw refusalOf(new Map(indexes.map((index) => [index, fault])));
      if (found.some(([index]) => !index)) throw stillInUse();
    }
  }

  /** The queries that remove or mark them, for the start of a WITH. Send that statement with `run`. */
  get removal(): NamedQuery[] {
    return [
      { name: '"etl.planned"', query: restore(NESTED_LOOPS) },
      { name: REMOVED, query: `${deleteRows(this.table)} WHERE ${this.isMissing} RETURNING 1` },
    ];
  }

  /** Removes them unless that is done, or throws a refusal. They go in one statement, since they may point to each other. */
  async remove(): Promise<void> {
    if (this.removed !== undefined) return;
    await this.refusePointingRows();
    try {
      this.removed = await this.ask(selectAfter(this.removal, `${COUNT_REMOVED}::text AS found`));
    } catch (error) {
      throw sqlStateOf(error)?.startsWith(INTEGRITY_VIOLATION) ? stillInUse(error) : error;
    }
  }

  /** Fails the snapshot if a policy has kept a missing row, or if the row of a record is gone. */
  async checkRemoval(): Promise<void> {
    const { table, keys } = this;
    const mayBeForbidden = table.facts.hasRowSecurity && this.removed !== this.count;
    if (mayBeForbidden && (await this.countOf(`SELECT FROM ${this.stored} WHERE ${this.isMissing}`))) {
      throw new UsageError(`tableTarget: no policy of ${table.plan.table} lets a snapshot remove its missing rows`);
    }
    // If a trigger has changed a record's key, its row has passed as missing.
    if (this.count === 0 || !(table.facts.hasTriggers || table.mayPointToItself)) return;
    const recordsWithoutRow = `SELECT FROM ${NAMED}
      WHERE NOT EXISTS (SELECT FROM ${this.stored} WHERE ${this.isOwn} AND ${keys.hasSameKey})
      GROUP BY ${keys.columns} HAVING NOT bool_or(etl_deletes) AND num_nulls(${keys.columns}) = 0`;
    if (await this.countOf(recordsWithoutRow)) {
      throw new UsageError(
        `tableTarget: after a snapshot, ${table.plan.table} has no row with the key of one of the records. A trigger has ` +
          'changed the key or dropped the record, or a foreign key has cascaded to its row. Tidy keys in a transform instead.',
      );
    }
  }

  /** Runs a statement that joins all the principal's rows to a list. */
  async run(text: string, values: Statement['values'] = []): Promise<readonly TextRow[]> {
    const statements = [{ text: turnOff(NESTED_LOOPS) }, { text, values }, { text: restore(NESTED_LOOPS) }];
    return (await this.useDb((db) => db.run([...statements, ...this.checks])))[1]?.rows ?? [];
  }

  private async ask(text: string): Promise<number> {
    return Number((await this.run(text))[0]?.[0]);
  }

  private countOf(query: string): Promise<number> {
    return this.ask(`SELECT count(*)::text AS found FROM (${query}) AS found`);
  }

  private get isMissing(): string {
    return `${this.isAtStake} AND ${this.keys.isIn(MISSING)}`;
  }
}
