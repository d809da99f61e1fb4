// Reads what a database has said of a failure out of the error that a store, an ORM or a target has made of it.

interface DatabaseError {
  readonly code: string;
  readonly routine?: unknown;
}

/** Narrower than five letters or digits, which would also take Node's EPIPE and Prisma's P2002. */
const SQLSTATE = /^([0-9][0-9A-Z]|F0|HV|P0|XX|ET)[0-9A-Z]{3}$/;

/** Where Drizzle and Kysely, Sequelize, TypeORM, Objection and Prisma keep the driver's error. */
const WRAPPER_MEMBERS = ['cause', 'original', 'parent', 'driverError', 'nativeError', 'meta', 'driverAdapterError'];
const MAX_WRAPPERS = 32;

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
    // An application's own error may have such a code too, but no severity. Prisma's own engine keeps it in `meta`.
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

/** The first text that a database error, however an ORM has dressed it, has under one of these names. */
export function detailOf(error: unknown, ...names: string[]): string | undefined {
  const details = unwrap(error).flatMap((layer) => names.map((name) => layer[name]));
  return details.find((detail) => typeof detail === 'string');
}
