import { aBoolean, anObject, aText, checkOptions, isObject, oneOf, rule } from '../internal/options.js';
import type { JsonValue } from '../json/exact-number.js';
import { aName, isName, quote } from '../postgres/identifier.js';

interface CommonOptions {
  /**
   * The table or view to write to, as `name` or `schema.name`. Names are quoted, so their case matters. A name without a
   * schema is looked up in the connection's `search_path`.
   */
  readonly table: string;
  /** The table's schema. If you give it, `table` is taken as one name, even if it has a dot. */
  readonly schema?: string;
  /**
   * The column that gets the principal's id in every row. No record can set it. If you also use `onConflict`, its `key` must
   * include this column, so that one principal cannot overwrite the rows of another.
   */
  readonly principalColumn?: string;
  /** Says what to do with a record whose key is already in the table. Without it, every record is a plain INSERT. */
  readonly onConflict?: OnConflict;
  /**
   * The time zone in which to read a time that has no offset, for a `timestamptz` column. It is `UTC` or an IANA name such
   * as `Europe/Berlin`. Without this option, such a time is refused.
   */
  readonly timeZone?: string;
  /** Whether the day (`dmy`) or the month (`mdy`) comes first in a date such as `01/02/2026`. Without this, it is refused. */
  readonly dateOrder?: 'dmy' | 'mdy';
  /** What a number for a time counts, since the start of 1970 in UTC. Without this option, such a number is refused. */
  readonly epochUnit?: 'seconds' | 'milliseconds' | 'microseconds';
  /** Says which records delete their row instead of writing it. It needs `onConflict`, whose key finds the row. */
  readonly deleteWhen?: DeleteWhen;
  /**
   * A time or boolean column. A delete, by a record or a snapshot, then keeps the row and sets this column. Any other record
   * that takes effect clears it. No member can feed it.
   */
  readonly softDelete?: string;
  /** Set this to take snapshots, which also delete the principal's rows that no record names. It needs `onConflict`. */
  readonly snapshots?: boolean;
}

export interface DeleteWhen {
  /** The member that marks a delete. It needs no column. A record without it is not a delete. */
  readonly member: string;
  /** The member's value in a delete, or a function that tells. `true` and `false` match what a boolean column takes. */
  readonly is: string | number | boolean | null | ((value: JsonValue) => boolean);
}

interface OnConflict {
  /** The columns that identify a row. The table must have a primary key or a unique index on exactly these columns. */
  readonly key: readonly string[];
  /**
   * With `skip`, the existing row stays as it is. With `update`, it gets the members that the record has, and its other
   * columns keep their values.
   */
  readonly action: 'skip' | 'update';
  /**
   * A column such as a version or a time of change, for the action `update`. A row is then updated only if the record has a
   * greater value for this column, so that a record which arrives late cannot overwrite a newer one. Several columns are
   * compared in order: each decides only if those before it are equal.
   */
  readonly newerBy?: string | readonly string[];
}

interface JsonColumnOptions extends CommonOptions {
  /** The `jsonb` column that gets each whole record. Give either this or `columns`. */
  readonly jsonColumn: string;
  readonly columns?: undefined;
}

interface ColumnsOptions extends CommonOptions {
  /**
   * The columns to fill from each record. Give either this or `jsonColumn`. In a list, each column is fed by the member of
   * the same name. An object maps each column to its member, as in `{ order_id: 'id' }`.
   */
  readonly columns: readonly string[] | Readonly<Record<string, string>>;
  /**
   * Set this to drop the members that feed no column. By default, a record with such a member is refused. A record that
   * feeds no column at all is refused either way.
   */
  readonly ignoreExtraMembers?: boolean;
  readonly jsonColumn?: undefined;
}

/** The options of `tableTarget`. It needs `table`, and either `columns` or `jsonColumn`. */
export type TableTargetOptions = JsonColumnOptions | ColumnsOptions;

/** A target's options after they have been checked. It holds nothing that depends on the table itself. */
export interface TablePlan
  extends Pick<CommonOptions, 'timeZone' | 'dateOrder' | 'epochUnit' | 'deleteWhen' | 'softDelete' | 'snapshots'> {
  /** The table's name as SQL, with quotes. The names of the columns below have none. */
  readonly table: string;
  readonly jsonColumn: string | undefined;
  readonly principalColumn: string | undefined;
  /** By column, the member that feeds it. With a `jsonColumn`, only the columns that `onConflict` names are fed. */
  readonly members: ReadonlyMap<string, string>;
  /** What becomes of a member that feeds no column. With a `jsonColumn`, it is stored there. */
  readonly extraMembers: 'refuse' | 'ignore' | 'store';
  readonly onConflict: Omit<OnConflict, 'newerBy'> | undefined;
  /** The columns of `onConflict.newerBy`, of which there may be none. */
  readonly newerBy: readonly string[];
  /** Set for the writes of a snapshot, in which a record brings back a deleted row that has the same version. */
  readonly isSnapshot?: boolean;
}

const isNameList = (names: unknown): boolean =>
  Array.isArray(names) && names.length > 0 && names.every(isName) && new Set(names).size === names.length;

const rules = {
  table: rule('a name, or schema.name', (table) => isName(table) || isQualified(table)),
  schema: aName,
  jsonColumn: aName,
  columns: rule(
    'a list of distinct column names, or an object of column: member',
    (columns) =>
      isNameList(columns) ||
      (isObject(columns) &&
        isNameList(Object.keys(columns)) &&
        Object.values(columns).every((m) => typeof m === 'string')),
  ),
  ignoreExtraMembers: aBoolean,
  principalColumn: aName,
  onConflict: anObject,
  timeZone: rule('UTC or an IANA time zone, such as Europe/Berlin', isTimeZone),
  dateOrder: oneOf('dmy', 'mdy'),
  epochUnit: oneOf('seconds', 'milliseconds', 'microseconds'),
  deleteWhen: anObject,
  softDelete: aName,
  snapshots: aBoolean,
};

const conflictRules = {
  key: rule('a list of distinct column names', isNameList),
  action: oneOf('skip', 'update'),
  newerBy: rule('a column name, or a list of distinct ones', (names) => isName(names) || isNameList(names)),
};

const deleteRules = {
  member: aText,
  is: rule(
    'a string, a number, a boolean, null or a function',
    (is) => is === null || Number.isFinite(is) || ['string', 'boolean', 'function'].includes(typeof is),
  ),
};

function isQualified(table: unknown): boolean {
  const parts = typeof table === 'string' ? table.split('.') : [];
  return parts.length === 2 && parts.every(isName);
}

/** The name must have a slash. PostgreSQL would read one without, such as CET, as an abbreviation with a fixed offset. */
function isTimeZone(zone: unknown): boolean {
  if (typeof zone !== 'string' || !(zone === 'UTC' || zone.includes('/'))) return false;
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone: zone }));
  } catch {
    return false;
  }
}

function refuseIf(isWrong: unknown, message: string): void {
  if (isWrong) throw new TypeError(`tableTarget: ${message}`);
}

/** Checks the options, and throws a `TypeError` that says what is wrong with them. */
export function planTable(options: TableTargetOptions): TablePlan {
  checkOptions('tableTarget', options, rules, ['table']);
  const { table, schema, jsonColumn, columns, principalColumn, onConflict, deleteWhen, softDelete } = options;
  const { ignoreExtraMembers } = options as ColumnsOptions;
  refuseIf(!jsonColumn === !columns, 'give either "jsonColumn" or "columns"');
  refuseIf(jsonColumn && ignoreExtraMembers !== undefined, '"ignoreExtraMembers" goes with "columns"');
  if (onConflict) checkOptions('tableTarget (onConflict)', onConflict, conflictRules, ['key', 'action']);
  if (deleteWhen) checkOptions('tableTarget (deleteWhen)', deleteWhen, deleteRules, ['member', 'is']);
  for (const name of ['deleteWhen', 'softDelete', 'snapshots'] as const) {
    refuseIf(
      options[name] && !onConflict,
      `"${name}" needs "onConflict", whose key says which row a record stands for`,
    );
  }

  const recordKey = onConflict?.key.filter((column) => column !== principalColumn) ?? [];
  const newerBy = [onConflict?.newerBy ?? []].flat();
  const fed = columns ?? [...recordKey, ...newerBy];
  const members = new Map<string, string>(Array.isArray(fed) ? fed.map((name) => [name, name]) : Object.entries(fed));
  refuseIf(
    principalColumn && (members.has(principalColumn) || principalColumn === jsonColumn),
    '"principalColumn" cannot also be in "columns" or be the "jsonColumn", or a record could set it',
  );
  if (onConflict) {
    refuseIf(
      principalColumn && !onConflict.key.includes(principalColumn),
      'the key of "onConflict" must include "principalColumn", or one principal could overwrite or shadow the rows of another',
    );
    refuseIf(
      !recordKey.every((column) => members.has(column) && column !== jsonColumn) || recordKey.length === 0,
      'the key of "onConflict" must name columns that members feed',
    );
    refuseIf(newerBy.length > 0 && onConflict.action !== 'update', '"newerBy" goes with the action "update"');
    refuseIf(
      newerBy.some((column) => !members.has(column) || column === jsonColumn || onConflict.key.includes(column)),
      '"newerBy" must name columns that members feed, outside the key',
    );
  }
  refuseIf(
    softDelete && (members.has(softDelete) || softDelete === jsonColumn || softDelete === principalColumn),
    '"softDelete" must name a column of its own, which no member feeds',
  );
  refuseIf(
    deleteWhen && newerBy.length > 0 && !softDelete,
    '"deleteWhen" with "newerBy" needs "softDelete": a row that is gone cannot remember its version, so a late update would bring it back',
  );

  const path = schema ? [schema, table] : isQualified(table) ? table.split('.') : [table];
  return {
    table: path.map(quote).join('.'),
    jsonColumn,
    principalColumn,
    members,
    extraMembers: jsonColumn ? 'store' : ignoreExtraMembers ? 'ignore' : 'refuse',
    onConflict,
    newerBy,
    timeZone: options.timeZone,
    dateOrder: options.dateOrder,
    epochUnit: options.epochUnit,
    deleteWhen,
    softDelete,
    snapshots: options.snapshots,
  };
}
