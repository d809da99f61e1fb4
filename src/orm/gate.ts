import { UsageError } from '../internal/usage-error.js';
import { isEcho, lostConnection } from '../postgres/driver/classify.js';
import { controlIn } from '../postgres/driver/control-statements.js';
import { COMMIT_REFUSED } from '../postgres/sql/codes.js';
import { detailOf, sqlStateOf } from '../store/error-facts.js';

const ENDED = 'tx was used after its target had returned or run out of time. Await every query.';
const CONTROL =
  'A target may not begin, commit or roll back the transaction of tx: the store commits it with the key. ' +
  'Throw to undo the batch, or use a nested transaction to undo a part.';

const CLOSED_IN_POSTGRES_JS = 'CONNECTION_CLOSED';

const ignore = (): void => {};

/**
 * Stands between a target and the connection of one ORM transaction. A query that came after the end of that
 * transaction would commit by itself, without the key, so the gate is open only during the one call of a
 * target that the transaction serves.
 */
export class Gate {
  isOpen = false;
  /** How many queries of the target were sent. */
  queryCount = 0;
  /** Why the transaction may no longer commit. */
  misuse: UsageError | undefined;
  /** The latest failure of a query, leaving out those that only say that an earlier one failed. */
  failure: unknown;
  /** Set where the ORM has told that the connection is gone. Nothing may be sent then. */
  loss: Error | undefined;
  /** What the ORM has been asked to do, and so may send through the gate. */
  ending: 'commit' | 'rollback' | undefined;

  private readonly pending = new Set<Promise<unknown>>();
  /** Settles when no batch of statements is running or waiting to. */
  private batches: Promise<unknown> | undefined;

  get isBusy(): boolean {
    return this.pending.size > 0;
  }

  open(): void {
    this.isOpen = true;
  }

  close(): void {
    this.isOpen = false;
  }

  lose(error: unknown): void {
    this.loss ??= lostConnection(error);
  }

  /** Resolves when every query that has passed is over. */
  drain(): Promise<unknown> {
    return Promise.all(this.pending);
  }

  /** Throws unless the query may be sent now. `sql` is needed only where the target wrote it. */
  check(sql = ''): void {
    if (this.loss) throw this.loss;
    const control = controlIn(sql);
    if (control && control === this.ending) {
      // An ORM follows a COMMIT that fails with a ROLLBACK.
      this.ending = 'rollback';
      return;
    }
    if (!this.isOpen) throw this.refuseAsEnded();
    if (control && control !== 'rollback_to') this.refuseControl();
    if (this.misuse) throw this.misuse;
  }

  /** Checks and counts a query that is about to be sent. */
  admit(sql?: string): void {
    this.check(sql);
    this.queryCount++;
  }

  refuseAsEnded(): UsageError {
    return this.refuse(ENDED);
  }

  refuseControl(): never {
    throw this.refuse(CONTROL);
  }

  /** Checks a query, sends it, and watches how it ends. */
  pass<T>(sql: string | undefined, send: () => PromiseLike<T>): Promise<T> {
    return this.watch(this.sendAfter(this.batches, sql, send));
  }

  /** The same for several statements that no other query may come between. */
  passBatch<T>(send: () => Promise<T>): Promise<T> {
    const result = this.watch(this.sendAfter(this.isBusy ? this.drain() : undefined, undefined, send));
    const over = result.then(ignore, ignore).then(() => {
      if (this.batches === over) this.batches = undefined;
    });
    this.batches = over;
    return result;
  }

  readonly fail = (error: unknown): void => {
    if (detailOf(error, 'code') === CLOSED_IN_POSTGRES_JS) this.lose(error);
    else if (sqlStateOf(error) === COMMIT_REFUSED) this.refuse(CONTROL);
    else if (!(error instanceof UsageError) && !isEcho(error)) this.failure = error;
  };

  private async sendAfter<T>(turn: unknown, sql: string | undefined, send: () => PromiseLike<T>): Promise<T> {
    if (turn) await turn;
    this.admit(sql);
    return send();
  }

  private watch<T>(query: Promise<T>): Promise<T> {
    const forget = (): unknown => this.pending.delete(over);
    // These handlers run before those of the target, and keep a query that nobody awaits from ending the process.
    const over = query.then(forget, (error) => {
      forget();
      this.fail(error);
    });
    this.pending.add(over);
    return query;
  }

  /** Keeps the transaction from committing, and gives the error to throw. */
  refuse(message: string): UsageError {
    this.misuse ??= new UsageError(message);
    return this.misuse;
  }
}
