import { aBoolean, anObject, checkOptions, isObject, oneOf, rule } from '../internal/options.js';
import { aName, isName, quote } from '../postgres/identifier.js';

interface CommonOptions {
  /** A name, or `schema.name`. With the `schema` option it is taken whole, dots included. */
  readonly table: string;
  readonly schema?: string;
  /** Gets the principal's id. No record can set it. */
  readonly principalColumn?: string;
  /** What to do with a record whose key, the columns of a unique index, is already in the table. */
  readonly onConflict?: {
    readonly key: readonly string[];
    readonly action: 'skip' | 'update';
    /** With `update`: a row changes only for a record that has a greater value for this column. */
    readonly newerBy?: string;
  };
  /** The IANA zone, such as `Europe/Berlin`, of times that have no offset. Without it, `timestamptz` refuses them. */
  readonly timeZone?: string;
}

interface JsonColumnOptions extends CommonOptions {
  /** Gets each whole record. */
  readonly jsonColumn: string;
  readonly columns?: undefined;
}

interface ColumnsOptions extends CommonOptions {
  /** Columns fed by the members of the same name, or an object of `column: member`. */
  readonly columns: readonly string[] | Readonly<Record<string, string>>;
  /** Drops members that feed no column, instead of refusing the batch. A record must still feed one. */
  readonly ignoreExtraMembers?: boolean;
  readonly jsonColumn?: undefined;
}

export type TableTargetOptions = JsonColumnOptions | ColumnsOptions;

export interface TablePlan {
  /** Quoted. The other names are not. */
  readonly table: string;
  readonly jsonColumn: string | undefined;
  readonly principalColumn: string | undefined;
  /** The member that feeds each column. Beside a `jsonColumn`, only the columns of `onConflict` are fed. */
  readonly members: ReadonlyMap<string, string>;
  /** What becomes of a member that feeds no column. A `jsonColumn` stores it. */
  readonly extraMembers: 'refuse' | 'ignore' | 'store';
  readonly onConflict: CommonOptions['onConflict'];
  readonly timeZone: string | undefined;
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
};

const conflictRules = {
  key: rule('a list of distinct column names', isNameList),
  action: oneOf('skip', 'update'),
  newerBy: aName,
};

function isQualified(table: unknown): boolean {
  const parts = typeof table === 'string' ? table.split('.') : [];
  return parts.length === 2 && parts.every(isName);
}

/** PostgreSQL would read a name without a slash, such as CET, as an abbreviation with a fixed offset. */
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

export function planTable(options: TableTargetOptions): TablePlan {
  checkOptions('tableTarget', options, rules, ['table']);
  const { table, schema, jsonColumn, columns, principalColumn, onConflict, timeZone } = options;
  const { ignoreExtraMembers } = options as ColumnsOptions;
  refuseIf(!jsonColumn === !columns, 'give either "jsonColumn" or "columns"');
  refuseIf(jsonColumn && ignoreExtraMembers !== undefined, '"ignoreExtraMembers" goes with "columns"');
  if (onConflict) checkOptions('tableTarget (onConflict)', onConflict, conflictRules, ['key', 'action']);

  const recordKey = onConflict?.key.filter((column) => column !== principalColumn) ?? [];
  const newerBy = onConflict?.newerBy;
  const fed = columns ?? (newerBy ? [...recordKey, newerBy] : recordKey);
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
    refuseIf(newerBy && onConflict.action !== 'update', '"newerBy" goes with the action "update"');
    refuseIf(
      newerBy && (!members.has(newerBy) || newerBy === jsonColumn || onConflict.key.includes(newerBy)),
      '"newerBy" must name a column that a member feeds, outside the key',
    );
  }

  const path = schema ? [schema, table] : isQualified(table) ? table.split('.') : [table];
  return {
    table: path.map(quote).join('.'),
    jsonColumn,
    principalColumn,
    members,
    extraMembers: jsonColumn ? 'store' : ignoreExtraMembers ? 'ignore' : 'refuse',
    onConflict,
    timeZone,
  };
}
