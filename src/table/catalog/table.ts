import { UsageError } from '../../internal/usage-error.js';
import { quote } from '../../postgres/identifier.js';
import { TargetFailureError } from '../../store/errors.js';
import type { TablePlan } from '../options.js';
import { type BinaryType, binaryTypeOf } from '../values/binary.js';
import { converterFor, freeLength, keepsSpelling, takesAnyText } from '../values/convert.js';
import type { Converter, Reading } from '../values/misfit.js';
import { NOTHING_PLAIN, type PlainForm, plainFormOf } from '../values/plain.js';
import type { ColumnFacts, Constraint, Description, UniqueIndex } from './describe.js';

/** A column that a member feeds. `at` is its place in `Table.fed`. */
export interface FedColumn extends ColumnFacts {
  readonly at: number;
  readonly member: string;
  readonly convert: Converter;
  readonly plainForm: PlainForm;
  readonly binaryType: BinaryType | undefined;
  readonly freeLength: number;
  /** Whether a converted value may hold any character. */
  readonly takesAnyText: boolean;
  readonly keepsSpelling: boolean;
  /** Whether it writes out every digit that an exponent stands for. */
  readonly printsInFull: boolean;
  readonly isKey: boolean;
}

function feed(column: ColumnFacts & { readonly member: string }, at: number, reading: Reading): FedColumn {
  return {
    ...column,
    at,
    convert: converterFor(column, reading),
    plainForm: column.isAlwaysGenerated ? NOTHING_PLAIN : plainFormOf(column, reading),
    binaryType: binaryTypeOf(column),
    freeLength: freeLength(column),
    takesAnyText: takesAnyText(column),
    keepsSpelling: keepsSpelling(column),
    printsInFull: /^num(eric|range)$/.test(column.scalar) && column.modifier < 0,
    isKey: reading.isKey,
  };
}

/** A target's options, applied to the table as it was described. */
export class Table {
  readonly fed: readonly FedColumn[];
  /** For each member that the target knows, the places in `fed` of the columns that it feeds. */
  readonly columnsByMember = new Map<string, number[]>();
  /** The fed columns for which it can be told here that a record has left them without a value. */
  readonly required: readonly FedColumn[];
  readonly jsonColumn: ColumnFacts | undefined;
  readonly principalColumn: (ColumnFacts & { readonly convert: Converter }) | undefined;
  /** The indexes of the conflict key, which differ at most in their predicates. Empty without `onConflict`. */
  readonly keyIndexes: readonly UniqueIndex[];
  /** The columns that a record for an existing row may change. */
  readonly updated: readonly ColumnFacts[];
  readonly facts: Description;
  private readonly fedByName: ReadonlyMap<string, FedColumn>;
  private readonly columns: ReadonlyMap<string, ColumnFacts>;

  constructor(
    readonly plan: TablePlan,
    /** The facts as JSON. */
    readonly description: string,
  ) {
    this.facts = JSON.parse(description);
    const { jsonColumn, principalColumn, onConflict, timeZone } = plan;
    this.columns = new Map(this.facts.columns.map((column) => [column.name, column]));
    this.fed = [...plan.members]
      .map(([name, member]) => ({ ...this.column(name), member }))
      // Beside a JSON column, a generated column takes its value from there.
      .filter((column) => !(jsonColumn && column.generatedFrom))
      .map((column, at) => feed(column, at, { timeZone, isKey: onConflict?.key.includes(column.name) ?? false }));
    for (const member of plan.members.values()) this.columnsByMember.set(member, []);
    for (const column of this.fed) this.columnsByMember.get(column.member)?.push(column.at);
    this.fedByName = new Map(this.fed.map((column) => [column.name, column]));
    this.required = this.fed.filter(({ isKey, isNotNull }) => isKey || (isNotNull && this.isPlain));

    this.jsonColumn = jsonColumn ? this.column(jsonColumn) : undefined;
    const owner = principalColumn ? this.column(principalColumn) : undefined;
    this.principalColumn = owner && { ...owner, convert: converterFor(owner, { timeZone, isKey: true }) };
    this.keyIndexes = onConflict ? this.findIndexes(onConflict.key) : [];
    const changeable = [...this.fed.filter(({ isKey }) => !isKey), ...(this.jsonColumn ? [this.jsonColumn] : [])];
    this.updated = onConflict?.action === 'update' ? changeable : [];
  }

  column(name: string): ColumnFacts {
    return this.columns.get(name) ?? this.misfit(`has no column "${name}"`);
  }

  fedColumn(name: string): FedColumn | undefined {
    return this.fedByName.get(name);
  }

  /** Whether a record's own values decide what the column gets. */
  isFromRecord(name: string): boolean {
    if (name === this.plan.jsonColumn || this.plan.members.has(name)) return true;
    return this.columns.get(name)?.generatedFrom?.some((source) => this.isFromRecord(source)) ?? false;
  }

  /** Whether a row is inserted just as it is sent. A partition may have triggers of its own. */
  get isPlain(): boolean {
    return this.facts.kind === 'r' && !this.facts.hasInsertTrigger && !this.facts.hasRules;
  }

  /** Whether the catalog gives us no SQL for the column's default, so that an INSERT gets it only by leaving the column out. */
  hasHiddenDefault(column: ColumnFacts): boolean {
    return column.isIdentity || column.isAlwaysGenerated || this.facts.kind === 'v';
  }

  /** The columns whose values tell a statement which partitions to read. Empty where it simply reads the whole table. */
  get prunedBy(): ColumnFacts[] {
    const { manyPartitionsBy, hasInsertTrigger } = this.facts;
    // A trigger may change those values, and a list of values cannot ask for NULL.
    if (this.plan.onConflict?.action !== 'update' || hasInsertTrigger || this.keyIndexes[0]?.matchesNulls) return [];
    return manyPartitionsBy.map((name) => this.column(name)).filter(({ isArray }) => !isArray);
  }

  /** The constraints that wait for the commit, where nobody could tell which record broke one. */
  get deferredConstraints(): Constraint[] {
    // Two updates may pass a deferred exclusion together and each fail it alone, so it could blame good records.
    return this.facts.constraints.filter(
      ({ deferredName, kind }) => deferredName && (kind !== 'x' || this.updated.length === 0),
    );
  }

  /** A view does not show the foreign keys of its table. */
  get mayPointToItself(): boolean {
    return this.facts.kind === 'v' || this.facts.constraints.some(({ references }) => references);
  }

  /** Whether a record can decide if one with another key is valid. A view or a partition may hide what it has. */
  get recordsInteract(): boolean {
    const { kind, hasTriggers, constraints } = this.facts;
    const excludesOthers = ({ kind, name, columns }: Constraint): boolean =>
      (kind === 'u' || kind === 'x') &&
      !this.keyIndexes.some((index) => index.name === name) &&
      columns.some((column) => this.isFromRecord(column));
    return kind !== 'r' || hasTriggers || this.mayPointToItself || constraints.some(excludesOthers);
  }

  private findIndexes(key: readonly string[]): UniqueIndex[] {
    if (this.facts.kind === 'v') return [this.indexBehindView(key)];
    const fitting = this.facts.indexes.filter(
      ({ columns }) => key.every((name) => columns.includes(name)) && columns.every((name) => key.includes(name)),
    );
    const oddness = (index: UniqueIndex): number => 2 * Number(index.hasExpressions) + Number(index.predicate !== null);
    const [best] = fitting.sort((a, b) => oddness(a) - oddness(b));
    if (!best) {
      const columns = key.map(quote).join(', ');
      return this.misfit(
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

  /** PostgreSQL finds the real one, or says that there is none. */
  private indexBehindView(columns: readonly string[]): UniqueIndex {
    const parts = columns.map((name) => ({ expression: quote(name), collation: null, equals: '=', less: '<' }));
    const plain = { hasExpressions: false, predicate: null, predicateColumns: [], matchesNulls: false };
    return { name: '', parts, columns, ...plain };
  }

  private misfit(fault: string): never {
    const cause = new UsageError(`tableTarget: the table ${this.plan.table} ${fault}`);
    throw new TargetFailureError('The table does not fit its target', { cause });
  }
}
