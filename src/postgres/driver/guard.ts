// The guard stands between one call of a target and its connection, on every PostgreSQL store. It keeps the target from
// ending the transaction, from hiding a failure in it, and from using it after the call. A query that came after the end of
// the transaction would commit by itself, without the key.
//
// A store makes a `tx` whose queries go through `pass`, calls the target with `call`, and gives the outcome to `conclude`.
import type { Deadline } from '../../internal/deadline.js';
import { UsageError } from '../../internal/usage-error.js';
import { detailOf, sqlStateOf } from '../../store/error-facts.js';
import { TargetFailureError } from '../../store/errors.js';
import type { Work } from '../../store/key-store.js';
import { type RunStatements, registerGuard, type TxGuard, type UseStatements } from '../../store/tx-lookup.js';
import { COMMIT_REFUSED } from '../sql/codes.js';
import { classify, isEcho, lostConnection } from './classify.js';
import { type Control, controlIn } from './control-statements.js';

/** A transaction that is open. */
export interface OpenTransaction<Tx> {
  /** This is for the target, and its queries pass the guard. */
  readonly tx: Tx;
  /** This sends the library's own statements, which do not pass the guard. */
  readonly send: RunStatements;
  readonly takesBinary?: boolean;
  /** This closes the connection, unless the transaction has ended. Only an ORM that shares its `pg` client has it. */
  readonly disconnect?: () => void;
}

/** How a call of a target has ended. */
export type Outcome = { readonly result: string | undefined } | { readonly error: unknown };

export const USED_TOO_LATE = 'tx was used after its target had returned or run out of time. Await every query.';
export const STILL_IN_USE = 'The target returned while it was still using tx. Await every query and transaction.';
export const NO_CONTROL =
  'A target may not begin, commit or roll back the transaction of tx: the store commits it with the key. ' +
  'Throw to undo the batch, or use a nested transaction to undo a part.';

const CLOSED_IN_POSTGRES_JS = 'CONNECTION_CLOSED';

export class Guard implements TxGuard {
  /** The guard is open only while the target runs. */
  isOpen = false;
  queryCount = 0;
  /** The failed query that has aborted the transaction, until a ROLLBACK TO undoes it. */
  failure: { readonly error: unknown } | undefined;
  /** Whether any query has failed, even one that was undone since. */
  hasEverFailed = false;
  /** Whether a query has gone through whose end the guard cannot see, so that it may have failed unnoticed or still be running. */
  hasAdmitted = false;
  /** The first rule that the target has broken. After that, the transaction can never commit. */
  misuse: UsageError | undefined;
  /** This is set once the connection is known to be gone. */
  loss: Error | undefined;

  /** This is dropped when the call ends, since a host may keep `tx`, and with it the guard. */
  private transaction: OpenTransaction<unknown> | undefined;
  private readonly cleanUps: (() => void)[] = [];
  private pendingCount = 0;
  /** This resolves when every query so far is over. */
  private allOver: Promise<unknown> = Promise.resolve();
  /** This resolves when the last call of `passAlone` is over. It is dropped once no query is pending. */
  private aloneOver: Promise<unknown> | undefined;

  /** Opens the guard for one call of a target, which ends with the deadline at the latest. */
  async call<Tx>(work: Work<Tx>, transaction: OpenTransaction<Tx>, deadline: Deadline): Promise<Outcome> {
    this.transaction = transaction;
    registerGuard(transaction.tx as object, this);
    this.failure = undefined;
    this.isOpen = true;
    try {
      const result = await deadline.race(work(transaction.tx, deadline));
      return this.pendingCount > 0 ? { error: new UsageError(STILL_IN_USE) } : { result };
    } catch (error) {
      return { error };
    } finally {
      this.isOpen = false;
      this.transaction = undefined;
      while (this.cleanUps.length > 0) this.cleanUps.pop()?.();
    }
  }

  /** Runs `cleanUp` when the call of the target ends, or at once if it has ended. */
  afterCall(cleanUp: () => void): void {
    if (this.isOpen) this.cleanUps.push(cleanUp);
    else cleanUp();
  }

  /** Gives the target's result if all that it wrote is ready to commit, and else throws the error that explains most. */
  conclude(outcome: Outcome): string | undefined {
    const trouble = this.loss ?? (this.failure && classify(this.failure.error));
    if ('error' in outcome) {
      const thrown = classify(outcome.error);
      throw (isEcho(outcome.error) ? (trouble ?? thrown) : (thrown ?? trouble)) ?? outcome.error;
    }
    if (trouble || this.failure) throw trouble ?? this.failure?.error;
    if (this.misuse) throw spoiledBy(this.misuse);
    return outcome.result;
  }

  /** Checks a query of the target, sends it, and watches how it ends. `sql` is empty where an ORM has yet to write it. */
  pass<T>(sql: string, send: () => PromiseLike<T>): Promise<T> {
    this.queryCount++;
    return this.track(this.aloneOver, () => this.watch(controlIn(sql), send));
  }

  /** Runs `use` once the earlier queries are over, and keeps later ones waiting for it. It must `watch` what it sends. */
  passAlone<T>(use: () => Promise<T>): Promise<T> {
    this.queryCount++;
    const result = this.track(this.pendingCount > 0 ? this.allOver : undefined, use);
    this.aloneOver = this.allOver;
    return result;
  }

  /** Checks and counts a query whose end the guard cannot see, such as a stream. */
  admit(sql: string): void {
    this.check(controlIn(sql));
    this.hasAdmitted = true;
    this.queryCount++;
  }

  /** Sends a query if it may be sent now, and notes whether it has failed or undone a failure. */
  async watch<T>(control: Control | undefined, send: () => PromiseLike<T>): Promise<T> {
    this.check(control);
    try {
      const result = await send();
      if (control === 'rollback_to') this.failure = undefined;
      return result;
    } catch (error) {
      this.fail(error);
      throw error;
    }
  }

  withStatements<T>(use: UseStatements<T>): Promise<T> {
    const { send = () => Promise.reject(this.refuse(USED_TOO_LATE)), takesBinary = false } = this.transaction ?? {};
    // After a failure PostgreSQL takes nothing but a rollback, so one that undoes a failure is the first statement.
    const run: RunStatements = (statements) =>
      this.watch(statements[0]?.text.startsWith('ROLLBACK TO ') ? 'rollback_to' : undefined, () => send(statements));
    return this.passAlone(() => use(run, takesBinary));
  }

  /** Resolves when every query that has passed is over. */
  drain(): Promise<unknown> {
    return this.allOver;
  }

  /** Throws unless a query may be sent now. Each error is new, since Knex writes a query's values into its message. */
  check(control?: Control): void {
    if (this.loss) throw lostConnection(this.loss.cause);
    if (!this.isOpen) throw this.refuse(USED_TOO_LATE);
    if (this.misuse) throw new UsageError(this.misuse.message);
    if (control && control !== 'rollback_to') throw this.refuse(NO_CONTROL);
  }

  /** Keeps the transaction from committing, and gives an error to throw at the target. */
  refuse(message: string): UsageError {
    this.misuse ??= new UsageError(message);
    return new UsageError(message);
  }

  fail(error: unknown): void {
    this.hasEverFailed = true;
    if (detailOf(error, 'code') === CLOSED_IN_POSTGRES_JS) this.lose(error);
    else if (sqlStateOf(error) === COMMIT_REFUSED) this.refuse(NO_CONTROL);
    else if (!this.failure || !isEcho(error)) this.failure = { error };
  }

  readonly lose = (error: unknown): void => {
    this.loss ??= lostConnection(error);
  };

  private track<T>(waitFor: Promise<unknown> | undefined, run: () => Promise<T>): Promise<T> {
    const earlier = this.pendingCount++ > 0 ? this.allOver : undefined;
    const result = waitFor ? waitFor.then(run) : run();
    const settle = (): unknown => {
      if (--this.pendingCount === 0) this.aloneOver = undefined;
      return earlier;
    };
    // These handlers run before those of the target, and keep a query that nobody awaits from ending the process.
    this.allOver = result.then(settle, settle);
    return result;
  }
}

export function spoiledBy(misuse: UsageError): TargetFailureError {
  return new TargetFailureError('The target spoiled its transaction', { cause: misuse });
}

/** For a transaction that turns out to have failed although the guard saw nothing wrong. */
export function hiddenFailure(): TargetFailureError {
  return spoiledBy(new UsageError('A statement on tx failed, and the target did not pass its error on'));
}
