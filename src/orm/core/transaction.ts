// An ORM runs a transaction as a callback, while the store sends BEGIN and COMMIT as separate steps. So the callback is
// kept waiting here until the store commits or rolls back.
import { driverErrorIn } from '../../postgres/driver/classify.js';
import type { Reply, Statement } from '../../postgres/driver/driver.js';
import { Guard, type OpenTransaction, spoiledBy } from '../../postgres/driver/guard.js';
import type { RunStatements } from '../../store/tx-lookup.js';

/** The transaction must commit if this resolves, and roll back if it rejects. */
export type Body<Tx> = (open: OpenTransaction<Tx>) => Promise<void>;

/** This is all that differs between the ORMs. It runs `body` in the ORM's own transaction, at READ COMMITTED. */
export type Transact<Tx> = (guard: Guard, body: Body<Tx>) => PromiseLike<unknown>;

/** An ORM rolls back only if its callback throws. */
const ROLL_BACK = new Error('etl-contract rolls this transaction back');

export class OrmTransaction<Tx> {
  private constructor(
    readonly guard: Guard,
    readonly tx: Tx,
    private readonly sendOnOrm: RunStatements,
    readonly disconnect: (() => void) | undefined,
    /** Lets the callback return or throw, and settles as the ORM's transaction method does. */
    private readonly leave: (shouldCommit: boolean) => Promise<unknown>,
  ) {}

  static begin<Tx>(transact: Transact<Tx>): Promise<OrmTransaction<Tx>> {
    return new Promise((resolve, reject) => {
      const guard = new Guard();
      // Only the members of the argument are kept. postgres.js holds on to this callback for a while, so V8 would take the
      // argument's object literal for long-lived, and from then on keep each new one until a full garbage collection.
      const body: Body<Tx> = ({ tx, send, disconnect }) =>
        new Promise((commit, rollBack) => {
          const leave = (shouldCommit: boolean): Promise<unknown> => {
            if (shouldCommit) commit();
            else rollBack(ROLL_BACK);
            return outcome;
          };
          resolve(new OrmTransaction(guard, tx, send, disconnect, leave));
        });
      const outcome = Promise.resolve(transact(guard, body));
      outcome.catch((error) => reject(driverErrorIn(error)));
    });
  }

  readonly send = async (statements: readonly Statement[]): Promise<Reply[]> => {
    if (this.guard.loss) throw this.guard.loss;
    try {
      return await this.sendOnOrm(statements);
    } catch (error) {
      this.guard.fail(error);
      throw driverErrorIn(error);
    }
  };

  async commit(): Promise<void> {
    const { misuse, loss } = this.guard;
    const obstacle = loss ?? (misuse && spoiledBy(misuse));
    if (obstacle) {
      await this.rollBack();
      throw obstacle;
    }
    await this.leave(true).catch((error) => Promise.reject(driverErrorIn(error)));
  }

  /** One call of an ORM may send several statements, and none of them may come after the ROLLBACK. */
  async rollBack(): Promise<void> {
    this.guard.isOpen = false;
    await this.guard.drain();
    await this.leave(false).catch(() => {});
  }
}
