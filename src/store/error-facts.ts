// A store, an ORM or a target may wrap the database's error in errors of its own. These functions look through those
// wrappers for what the database has said.

interface DatabaseError {
  readonly code: string;
  readonly routine?: unknown;
  readonly severity?: unknown;
}

/** Any five letters or digits would also match Node's EPIPE and Prisma's P2002, so this checks the class too. */
const SQLSTATE = /^([0-9][0-9A-Z]|F0|HV|P0|XX|ET)[0-9A-Z]{3}$/;

/** Drizzle, Kysely, Sequelize, TypeORM, Objection and Prisma keep the driver's error in these members. */
const WRAPPER_MEMBERS = ['cause', 'original', 'parent', 'driverError', 'nativeError', 'meta', 'driverAdapterError'];
const MAX_WRAPPERS = 32;

/** Gives the error and every error inside it, the outermost first. */
export function unwrap(error: unknown): Record<string, unknown>[] {
  const found = new Set<Record<string, unknown>>();
  const add = (value: unknown): void => {
    if (typeof value === 'object' && value && found.size < MAX_WRAPPERS) found.add(value as Record<string, unknown>);
  };
  add(error);
  for (const wrapper of found) {
    for (const member of WRAPPER_MEMBERS) add(wrapper[member]);
    if (wrapper instanceof AggregateError) wrapper.errors.forEach(add);
  }
  return [...found];
}

export function databaseErrorIn(error: unknown): DatabaseError | undefined {
  for (const found of unwrap(error)) {
    if (isSqlState(found.originalCode)) return fromPrisma(found, error);
    // A host's own error may have such a code too, but no severity. Prisma's own engine keeps it in `meta`.
    const holder = typeof found.severity === 'string' ? found : (found.meta as Partial<DatabaseError> | undefined);
    if (isSqlState(holder?.code)) return holder as DatabaseError;
  }
  return undefined;
}

const isSqlState = (code: unknown): boolean => typeof code === 'string' && SQLSTATE.test(code);

/** Prisma drops the driver's error, and keeps a part of it under other names. */
function fromPrisma(kept: Record<string, unknown>, cause: unknown): DatabaseError {
  const constraint = (kept.constraint as { index?: string } | undefined)?.index;
  const message = String(kept.originalMessage);
  const dataType = /^domain (.+) does not allow null/.exec(message)?.[1];
  const facts = { code: kept.originalCode as string, severity: 'ERROR', constraint, dataType };
  return Object.assign(new Error(message, { cause }), facts);
}

export function sqlStateOf(error: unknown): string | undefined {
  return databaseErrorIn(error)?.code;
}

/** Gives the first string that the error, or one inside it, has in a member with one of these names. */
export function detailOf(error: unknown, ...names: string[]): string | undefined {
  const details = unwrap(error).flatMap((layer) => names.map((name) => layer[name]));
  return details.find((detail) => typeof detail === 'string');
}
