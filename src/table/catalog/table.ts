import { UsageError } from '../../internal/usage-error.js';
import { quote } from '../../postgres/identifier.js';
import { TargetFailureError } from '../../store/errors.js';
import type { TablePlan } from '../options.js';
import { rulesOf, type TypeRules } from '../values/column-types.js';
import type { Reading } from '../values/converter.js';
import { NOTHING_PLAIN, Syntax } from '../values/plain.js';
import type { ColumnFacts, Constraint, TableFacts, UniqueIndex } from './facts.js';
import { type SoftDelete, softDeleteOf } from './soft-delete.js';
import { WantedMembers } from './wanted-members.js';

/** A column that a member of the records feeds, with the rules of its type. */
export interface FedColumn extends ColumnFacts, TypeRules {
  /** Its index in `Table.fed`. */
  readonly at: number;
  readonly member: string;
  /** Whether it is in the conflict key. */
  readonly isKey: boolean;
  /** Whether its converter may give a text with any character. That of an array or of a narrow syntax does not. */
  readonly takesAnyText: boolean;
}

function feed(column: ColumnFacts & { readonly member: string }, at: number, reading: Reading): FedColumn {
  const rules = rulesOf(column, reading);
  const { syntax } = rules.plainForm;
  // A literal that starts with a spread would give the columns different hidden classes in V8, and make them slow to read.
  return {
    at,
    ...column,
    ...rules,
    // A generated column refuses every value, and only the slow path can refuse.
    plainForm: column.isAlwaysGenerated ? NOTHING_PLAIN : rules.plainForm,
    isKey: reading.isKey,
    takesAnyText: !column.isArray && (syntax === Syntax.Text || syntax === Syntax.None),
  };
}

/** A target's options, applied to the table as the catalog described it. When the table changes, a new `Table` replaces it. */
export class Table {
  readonly fed: readonly FedColumn[];
  readonly wanted: WantedMembers;
  /** The fed columns that may not be empty, and that no trigger or rule could fill. `Rows` checks these without the database. */
  readonly required: readonly FedColumn[];
  readonly jsonColumn: ColumnFacts | undefined;
  readonly principalColumn: (ColumnFacts & TypeRules) | undefined;
  readonly softDelete: SoftDelete | undefined;
  /** The unique indexes of the conflict key. There are several only if all are partial, and none without `onConflict`. */
  readonly keyIndexes: readonly UniqueIndex[];
  /** The columns that a record for an existing row may change. There are none unless `mayUpdate` holds. */
  readonly updated: readonly ColumnFacts[];
  readonly facts: TableFacts;
  private readonly fedByName: ReadonlyMap<string, FedColumn>;
  private readonly columns: ReadonlyMap<string, ColumnFacts>;

  constructor(
    readonly plan: TablePlan,
    /** The facts as JSON, by which `KnownTables` tells whether the table is still the same. */
    readonly description: string,
  ) {
    this.facts = JSON.parse(description);
    const { jsonColumn, principalColumn, onConflict } = plan;
    this.columns = new Map(this.facts.columns.map((column) => [column.name, column]));
    this.fed = [...plan.members]
      .map(([name, member]) => ({ ...this.column(name), member }))
      // With a `jsonColumn`, a generated column computes its value from that, and needs no member.
      .filter((column) => !(jsonColumn && column.generatedFrom))
      .map((column, at) => feed(column, at, { ...plan, isKey: onConflict?.key.includes(column.name) ?? false }));
    this.wanted = new WantedMembers(
      this.fed.map(({ member }) => member),
      plan,
    );
    this.fedByName = new Map(this.fed.map((column) => [column.name, column]));
    this.required = this.fed.filter(({ isKey, isNotNull }) => isKey || (isNotNull && this.isPlain));

    this.jsonColumn = jsonColumn ? this.column(jsonColumn) : undefined;
    const ofPrincipal = principalColumn ? this.column(principalColumn) : undefined;
    this.principalColumn = ofPrincipal && { ...ofPrincipal, ...rulesOf(ofPrincipal, { ...plan, isKey: true }) };
    this.softDelete = plan.softDelete ? this.findSoftDelete(plan.softDelete) : undefined;
    this.keyIndexes = onConflict ? this.findIndexes(onConflict.key) : [];
    const changeable = [...this.fed.filter(({ isKey }) => !isKey), ...(this.jsonColumn ? [this.jsonColumn] : [])];
    this.updated = this.mayUpdate ? [...changeable, ...(this.softDelete ? [this.softDelete.column] : [])] : [];
    if (this.remembersDeletes) this.checkIndexCoversDeletedRows();
  }

  column(name: string): ColumnFacts {
    return this.columns.get(name) ?? this.doesNotFit(`has no column "${name}"`);
  }

  fedColumn(name: string): FedColumn | undefined {
    return this.fedByName.get(name);
  }

  /** Whether a record may update an existing row. Under `softDelete` it brings a deleted one back, whatever the action is. */
  get mayUpdate(): boolean {
    return this.plan.onConflict?.action === 'update' || this.plan.softDelete !== undefined;
  }

  /** Whether a record may change or remove an existing row. */
  get changesRows(): boolean {
    return this.updated.length > 0 || this.plan.deleteWhen !== undefined;
  }

  /** Whether a delete has a version, and so leaves a deleted row even if it finds none. */
  get remembersDeletes(): boolean {
    return this.plan.deleteWhen !== undefined && this.plan.newerBy.length > 0;
  }

  /** Whether a delete gives the column a value. That is so for its key, its version, and the JSON that generates its version. */
  isSetByDelete(name: string): boolean {
    const { onConflict, newerBy } = this.plan;
    const sources = newerBy.flatMap((each) => this.column(each).generatedFrom ?? each);
    return onConflict?.key.includes(name) || sources.includes(name);
  }

  /** Whether a delete that finds no row may need its member for this column. It is never read if the database would judge it. */
  mayFillDeletedRow(column: FedColumn): boolean {
    const needsValue = column.isNotNull && column.fallback === null && !this.hasHiddenDefault(column);
    return this.remembersDeletes && needsValue && !column.needsProbe;
  }

  /** The columns that decide whether two rows conflict: those of the key, and those that a partial index's condition reads. */
  get keyColumns(): string[] {
    return [...new Set(this.keyIndexes.flatMap(({ columns, predicateColumns }) => [...columns, ...predicateColumns]))];
  }

  /** Whether a record's own values decide what the column gets. */
  isFromRecord(name: string): boolean {
    if (name === this.plan.jsonColumn || this.plan.members.has(name)) return true;
    return this.columns.get(name)?.generatedFrom?.some((source) => this.isFromRecord(source)) ?? false;
  }

  /** Whether a row is surely inserted just as it is sent. A partitioned table is not plain, since a partition may gain a trigger. */
  get isPlain(): boolean {
    return this.facts.kind === 'r' && !this.facts.hasInsertTrigger && !this.facts.hasRules;
  }

  /** Whether the column's default is hidden: the catalog has no SQL for it, so an INSERT gets it only by leaving the column out. */
  hasHiddenDefault(column: ColumnFacts): boolean {
    return column.isIdentity || column.isAlwaysGenerated || this.facts.kind === 'v';
  }

  /** The columns whose values tell an upsert which partitions to read and lock. There are none if it simply takes them all. */
  get prunedBy(): ColumnFacts[] {
    const { manyPartitionsBy, hasInsertTrigger } = this.facts;
    // A trigger may change those values, and a list of values cannot ask for NULL.
    if (!this.mayUpdate || hasInsertTrigger || this.keyIndexes[0]?.matchesNulls) return [];
    return manyPartitionsBy.map((name) => this.column(name)).filter(({ isArray }) => !isArray);
  }

  /** The deferred constraints that a write checks early, since at the commit nobody could tell which record broke one. */
  get deferredConstraints(): Constraint[] {
    // Two updates may pass a deferred exclusion together and each fail it alone, so the search could blame good records.
    const { deleteWhen, snapshots, softDelete } = this.plan;
    const removesRows = (deleteWhen || snapshots) && !softDelete;
    return this.facts.constraints.filter(
      ({ deferredName, kind }) =>
        deferredName && (kind !== 'x' || this.updated.length === 0) && (kind !== 'r' || removesRows),
    );
  }

  /** Whether a row may have a foreign key to another row of this table. A view does not show its table's foreign keys. */
  get mayPointToItself(): boolean {
    return this.facts.kind === 'v' || this.facts.constraints.some(({ references }) => references);
  }

  /** Whether one record may decide if a record with another key is valid. A view or a partition may hide such constraints. */
  get recordsInteract(): boolean {
    const { kind, hasTriggers, constraints } = this.facts;
    const excludesOthers = ({ kind, name, columns }: Constraint): boolean =>
      (kind === 'u' || kind === 'x') &&
      !this.keyIndexes.some((index) => index.name === name) &&
      columns.some((column) => this.isFromRecord(column));
    return kind !== 'r' || hasTriggers || this.mayPointToItself || constraints.some(excludesOthers);
  }

  private findSoftDelete(name: string): SoftDelete {
    const fault = `cannot use "${name}" for softDelete, which needs a boolean column, or a time column that may be NULL`;
    return softDeleteOf(this.column(name)) ?? this.doesNotFit(fault);
  }

  /** A deleted row that is not in the key's index could not keep an older record out. */
  private checkIndexCoversDeletedRows(): void {
    const { softDelete, onConflict } = this.plan;
    const isDoubtful = (name: string) =>
      name === softDelete || (this.isFromRecord(name) && !onConflict?.key.includes(name));
    const partial = this.keyIndexes.find(({ predicateColumns }) => predicateColumns.some(isDoubtful));
    if (partial)
      this.doesNotFit(
        `has its key in the partial index "${partial.name}", but with newerBy that index must cover deleted rows`,
      );
  }

  private findIndexes(key: readonly string[]): UniqueIndex[] {
    if (this.facts.kind === 'v') return [this.indexBehindView(key)];
    const fitting = this.facts.indexes.filter(
      ({ columns }) => key.every((name) => columns.includes(name)) && columns.every((name) => key.includes(name)),
    );
    // A plain index is preferred to a partial one, and that to one on expressions.
    const oddness = (index: UniqueIndex): number => 2 * Number(index.hasExpressions) + Number(index.predicate !== null);
    const [best] = fitting.sort((a, b) => oddness(a) - oddness(b));
    if (!best) {
      const columns = key.map(quote).join(', ');
      return this.doesNotFit(
        `has no unique index on exactly (${columns}), which onConflict needs. It cannot be DEFERRABLE or WITHOUT OVERLAPS.`,
      );
    }
    const partsOf = ({ parts }: UniqueIndex): string =>
      parts
        .map(({ expression }) => expression)
        .sort()
        .join();
    return best.predicate === null ? [best] : fitting.filter((index) => partsOf(index) === partsOf(best));
  }

  /** A view has no indexes, so this assumes a plain one. ON CONFLICT finds the real one, or fails if there is none. */
  private indexBehindView(columns: readonly string[]): UniqueIndex {
    const parts = columns.map((name) => ({ expression: quote(name), collation: null, equals: '=', less: '<' }));
    const plain = { hasExpressions: false, predicate: null, predicateColumns: [], matchesNulls: false };
    return { name: '', parts, columns, ...plain };
  }

  private doesNotFit(fault: string): never {
    const cause = new UsageError(`tableTarget: the table ${this.plan.table} ${fault}`);
    throw new TargetFailureError('The table does not fit its target', { cause });
  }
}
