import { aBoolean, anObject, checkOptions, isObject, oneOf, rule } from '../../internal/options.js';
import { aName, isName, quote } from '../identifier.js';

interface CommonOptions {
  /** A name, or `schema.name`. With the `schema` option it is taken whole, dots included. */
  readonly table: string;
  readonly schema?: string;
  /** Gets the principal's id. No record can set it. */
  readonly principalColumn?: string;
  /** What to do with a record whose key, the columns of a unique index, is already in the table. */
  readonly onConflict?: { readonly key: readonly string[]; readonly action: 'skip' | 'update' };
}

interface JsonColumnOptions extends CommonOptions {
  /** Gets each whole record. */
  readonly jsonColumn: string;
  readonly columns?: undefined;
}

interface ColumnsOptions extends CommonOptions {
  /** Columns fed by the members of the same name, or an object of `column: member`. */
  readonly columns: readonly string[] | Readonly<Record<string, string>>;
  /** Drops members that feed no column, instead of refusing the batch. */
  readonly ignoreExtraMembers?: boolean;
  readonly jsonColumn?: undefined;
}

export type TableTargetOptions = JsonColumnOptions | ColumnsOptions;

export interface TablePlan {
  /** Quoted. The other names are not. */
  readonly table: string;
  readonly jsonColumn: string | undefined;
  readonly principalColumn: string | undefined;
  /** The member that feeds each column. Beside a `jsonColumn`, only the key's columns are fed. */
  readonly members: ReadonlyMap<string, string>;
  readonly refusesExtras: boolean;
  readonly onConflict: CommonOptions['onConflict'];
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
};

const conflictRules = { key: rule('a list of distinct column names', isNameList), action: oneOf('skip', 'update') };

function isQualified(table: unknown): boolean {
  const parts = typeof table === 'string' ? table.split('.') : [];
  return parts.length === 2 && parts.every(isName);
}

function refuseIf(isWrong: unknown, message: string): void {
  if (isWrong) throw new TypeError(`tableTarget: ${message}`);
}

export function planTable(options: TableTargetOptions): TablePlan {
  checkOptions('tableTarget', options, rules, ['table']);
  const { table, schema, jsonColumn, columns, principalColumn, onConflict } = options;
  const { ignoreExtraMembers } = options as ColumnsOptions;
  refuseIf(!jsonColumn === !columns, 'give either "jsonColumn" or "columns"');
  refuseIf(jsonColumn && ignoreExtraMembers !== undefined, '"ignoreExtraMembers" goes with "columns"');
  if (onConflict) checkOptions('tableTarget (onConflict)', onConflict, conflictRules, ['key', 'action']);

  const recordKey = onConflict?.key.filter((column) => column !== principalColumn) ?? [];
  const fed = columns ?? recordKey;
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
  }

  const path = schema ? [schema, table] : isQualified(table) ? table.split('.') : [table];
  const refusesExtras = columns !== undefined && !ignoreExtraMembers;
  return { table: path.map(quote).join('.'), jsonColumn, principalColumn, members, refusesExtras, onConflict };
}
