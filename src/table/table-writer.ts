// Writes the batches of one `tableTarget`. One write takes these steps:
//
// 1. catalog/ gives the table's description, mostly from memory.
// 2. rows/ judges each value by the rules of its column's type, which are in values/.
// 3. write/at-once.ts writes the batch with one INSERT, whose SQL is in statement/. Nearly every write ends here.
// 4. Otherwise write/in-parts.ts cuts the batch into parts, and writes them all in one round trip, with a script (script/).
// 5. If that fails, search/ names the bad records, and the batch is refused.
//
// If the table turns out to have changed on the way, the write starts again with its new description.
import type { Arena } from '../internal/arena.js';
import { isRefusedByDatabase } from '../postgres/driver/classify.js';
import { EtlProblem } from '../problems/problem.js';
import { receipt } from '../store/receipt.js';
import type { Shortcut, ShortcutStore } from '../store/shortcut.js';
import { withStatements } from '../store/tx-lookup.js';
import type { WriterInput } from '../store/writer.js';
import { KnownTables } from './catalog/known-tables.js';
import type { TablePlan } from './options.js';
import { refusalOf } from './rows/faults.js';
import { Rows } from './rows/rows.js';
import { Savepoints } from './savepoints.js';
import { probeValues } from './search/probe.js';
import { countsOf, type TableCounts } from './statement/counts.js';
import { insertsAll } from './statement/insert.js';
import { takeSnapshotLock } from './statement/snapshot-lock.js';
import { oneStatement, writeAtOnce } from './write/at-once.js';
import { writeInParts } from './write/in-parts.js';

export class TableWriter {
  readonly tables: KnownTables;

  constructor(private readonly plan: TablePlan) {
    this.tables = new KnownTables(plan);
  }

  /** Takes steps 1 to 3 without the database, so that the store can send the INSERT with the key. If that fails, it calls `write`. */
  shortcut(input: WriterInput, store: ShortcutStore, arena: Arena | undefined): Shortcut | undefined {
    const table = input.records.count > 0 && !this.lacksPrincipal(input) && this.tables.guess(input.principal);
    const rows = table && new Rows(table, input, store.takesBinary, arena);
    const statement = rows && oneStatement(rows, store);
    if (!statement) return undefined;
    return { statement, result: insertsAll(table) ? JSON.stringify(countsOf(this.plan, rows.count)) : undefined };
  }

  /** With `checksDeferred`, the table's deferred constraints are checked now, so that the record at fault can be named. */
  async write(input: WriterInput, tx: unknown, checksDeferred: boolean): Promise<TableCounts> {
    if (input.records.count === 0) return receipt(countsOf(this.plan, 0));
    const { principal } = this.requirePrincipal(input);
    return withStatements(tx, async (run, takesBinary) => {
      if (this.plan.snapshots) await run([takeSnapshotLock(this.plan, principal, 'shared')]);
      return receipt((await this.writeRows(new Savepoints(run), input, takesBinary, checksDeferred)).counts);
    });
  }

  /** Does the work of `write` for at least one record. It also gives the records as they were judged, which may be done already. */
  async writeRows(
    db: Savepoints,
    input: WriterInput,
    takesBinary: boolean,
    checksDeferred: boolean,
    judged?: Rows,
  ): Promise<{ counts: TableCounts; rows: Rows }> {
    const { tables } = this;
    const { principal } = input;
    let table = tables.guess(principal) ?? (await tables.read(db, principal));
    // If the shortcut has failed, the first pass does not send the same statement again.
    for (let { shortcutError } = input; ; shortcutError = undefined) {
      const rows = judged?.table === table ? judged : new Rows(table, input, takesBinary);
      // A later part of a load may satisfy any deferred constraint but a foreign key to another table.
      const deferred = (checksDeferred ? table.deferredConstraints : []).filter(
        ({ kind, references }) => !input.hasOtherParts || ((kind === 'f' || kind === 'r') && !references),
      );
      const { counts, error } = shortcutError ? { error: shortcutError } : await writeAtOnce(db, rows, deferred);
      if (counts) return { counts, rows };

      // The statement may have failed, or a value may have been refused, only because the description is out of date.
      table = await tables.confirm(db, principal, table);
      if (table !== rows.table) continue;
      try {
        const written = await writeInParts(db, rows, deferred, error);
        if (!written) throw refusalOf(rows.faults);
        return { counts: written, rows };
      } catch (failure) {
        // An error of the database is final only if the table has not changed meanwhile.
        if (isRefusedByDatabase(failure)) table = await tables.read(db, principal);
        if (table === rows.table) throw failure;
      }
    }
  }

  /** Refuses the values that their columns cannot take, and writes nothing. */
  async check(input: WriterInput, tx: unknown): Promise<void> {
    if (input.records.count === 0) return;
    this.requirePrincipal(input);
    await withStatements(tx, (run) => this.checkRows(new Savepoints(run), input));
  }

  /** Does the work of `check`, and gives the records as they were judged. */
  async checkRows(db: Savepoints, input: WriterInput): Promise<Rows> {
    const rows = new Rows(await this.tables.confirm(db, input.principal), input, false);
    await probeValues(db, rows);
    if (rows.faults.size > 0) throw refusalOf(rows.faults);
    return rows;
  }

  /** Without a principal, the key would have a NULL in it and conflict with nothing. */
  private lacksPrincipal({ principal }: WriterInput): boolean {
    return this.plan.onConflict !== undefined && this.plan.principalColumn !== undefined && principal === undefined;
  }

  private requirePrincipal(input: WriterInput): WriterInput {
    if (this.lacksPrincipal(input)) throw new EtlProblem('etl_idempotency_principal_required');
    return input;
  }
}
