import { TransientError } from '../../internal/transient-error.js';
import { EtlProblem } from '../../problems/problem.js';
import { TargetFailureError } from '../../store/errors.js';

interface DatabaseError {
  readonly code: string;
  readonly severity?: unknown;
  readonly routine?: unknown;
}

/** Narrower than five letters or digits, which would also take Node's EPIPE and Prisma's P2002. */
const SQLSTATE = /^([0-9][0-9A-Z]|F0|HV|P0|XX|ET)[0-9A-Z]{3}$/;

/** From appendix A of the PostgreSQL manual. */
const TRANSIENT = new RegExp(
  `^(${[
    '08...', // connection exceptions
    '25006', // read-only transaction: a standby, during a failover
    '25P0[34]', // idle-in-transaction and transaction timeouts
    '40(00[013]|P01)', // rollback, serialization failure, completion unknown, deadlock
    '53[0-3]00', // out of disk, memory or connections
    '55(006|P03)', // object in use, lock not available
    '57(000|014|P0[1235])', // cancelled, shutdown, starting up, idle session timeout
    '580[03]0', // system and I/O errors
    '72000', // snapshot too old
  ].join('|')})$`,
);

/** `pg` gives these no code. */
const LOST_CONNECTION =
  /^(Connection terminated|Client has encountered a connection error|Query read timeout|timeout exceeded when trying to connect)/;

/** Where Drizzle and Kysely, Sequelize, TypeORM, Objection and Prisma keep the driver's error. */
const WRAPPER_MEMBERS = ['cause', 'original', 'parent', 'driverError', 'nativeError', 'meta', 'driverAdapterError'];
const MAX_WRAPPERS = 32;

function unwrap(error: unknown): Record<string, unknown>[] {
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

function databaseErrorIn(error: unknown): DatabaseError | undefined {
  const found = unwrap(error).find(({ code }) => typeof code === 'string' && SQLSTATE.test(code));
  return found as DatabaseError | undefined;
}

export function sqlStateOf(error: unknown): string | undefined {
  return databaseErrorIn(error)?.code;
}

/** The first text that a database error, however an ORM has dressed it, has under one of these names. */
export function detailOf(error: unknown, ...names: string[]): string | undefined {
  const details = unwrap(error).flatMap((layer) => names.map((name) => layer[name]));
  return details.find((detail) => typeof detail === 'string');
}

/** Wraps a database error, however an ORM has dressed it, as transient or final. Gives `undefined` for any other. */
export function classify(error: unknown): Error | undefined {
  if (error instanceof EtlProblem || error instanceof TransientError || error instanceof TargetFailureError)
    return error;
  const found = databaseErrorIn(error);
  if (!found) {
    const isLost = unwrap(error).some(({ message }) => typeof message === 'string' && LOST_CONNECTION.test(message));
    return isLost ? lostConnection(error) : undefined;
  }
  // PgBouncer reports all its troubles as 08P01. From PostgreSQL, which names a routine, it is a malformed query.
  const isMalformed = found.code === '08P01' && found.routine !== undefined;
  return TRANSIENT.test(found.code) && !isMalformed
    ? new TransientError(`SQLSTATE ${found.code}`, { cause: error })
    : new TargetFailureError(`SQLSTATE ${found.code}`, { cause: error });
}

/** Whether the database itself refused, so that neither waiting nor another connection would help. */
export function isRefusedByDatabase(error: unknown): boolean {
  return classify(error) instanceof TargetFailureError && !spoilsConnection(error);
}

export function lostConnection(cause: unknown): TransientError {
  return new TransientError('The database connection failed', { cause });
}

/** Whether a failed COMMIT surely stored nothing. After an error that ends the session, it may have. */
export function provesRollback(error: unknown): boolean {
  const code = sqlStateOf(error);
  return code !== undefined && !/^(08|53|57|58|XX|40003)/.test(code);
}

/** Whether the connection is of no further use. A read-only one may point at a former primary. */
export function spoilsConnection(error: unknown): boolean {
  return /^(08|57P|25006|25P0[34]|XX|$)/.test(sqlStateOf(error) ?? '');
}
