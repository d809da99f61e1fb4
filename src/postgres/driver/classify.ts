// Decides what an error of the database or its connection means: whether to try again, and whether the connection and
// the transaction are still of use.
import { TransientError } from '../../internal/transient-error.js';
import { EtlProblem } from '../../problems/problem.js';
import { databaseErrorIn, sqlStateOf, unwrap } from '../../store/error-facts.js';
import { TargetFailureError } from '../../store/errors.js';

/** The SQLSTATEs after which another try may succeed, from appendix A of the PostgreSQL manual. */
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

/**
 * PgBouncer reports all its troubles as 08P01, and Supavisor and Neon's proxy report theirs as XX000. Those are transient.
 * From PostgreSQL itself, which always names a routine, the two codes mean a malformed query and an internal error.
 */
const POOLER_CODES = ['08P01', 'XX000'];

/** `pg` gives these errors no code, so they are known by their messages. */
const LOST_CONNECTION =
  /^(Connection terminated|Client has encountered a connection error|Query read timeout|timeout exceeded when trying to connect)/;

/** Gives the error without an ORM's wrapper, whose message often quotes a whole statement and its values. */
export function driverErrorIn(error: unknown): unknown {
  const found = unwrap(error).find((layer) => layer instanceof TargetFailureError) ?? databaseErrorIn(error);
  return found instanceof Error ? found : error;
}

/** Whether the error says only that an earlier statement of the transaction has failed. */
export function isEcho(error: unknown): boolean {
  return sqlStateOf(error) === '25P02' && !(error instanceof EtlProblem);
}

/** Wraps a database error as transient or final, also one inside an ORM's error. It gives `undefined` for any other error. */
export function classify(error: unknown): Error | undefined {
  if (error instanceof EtlProblem || error instanceof TransientError || error instanceof TargetFailureError)
    return error;
  const found = databaseErrorIn(error);
  if (!found) {
    const isLost = unwrap(error).some(({ message }) => typeof message === 'string' && LOST_CONNECTION.test(message));
    return isLost ? lostConnection(error) : undefined;
  }
  const isTransient = POOLER_CODES.includes(found.code) ? found.routine === undefined : TRANSIENT.test(found.code);
  return isTransient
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

/** Whether the connection is of no further use. A read-only connection may lead to a former primary. */
export function spoilsConnection(error: unknown): boolean {
  const found = databaseErrorIn(error);
  // PostGIS and hstore raise XX000 for any text that they cannot read, and the session goes on.
  if (found?.code === 'XX000') return found.routine === undefined || /FATAL|PANIC/.test(String(found.severity));
  return /^(08|57P|25006|25P0[34]|XX|$)/.test(found?.code ?? '');
}
