import { TransientError } from '../../internal/transient-error.js';
import { isRefusedByDatabase } from '../drivers/classify.js';
import type { Reply, Statement } from '../drivers/driver.js';
import type { RunStatements } from '../drivers/statements-of.js';

/** Past 64 subtransactions that have written, a transaction slows down every other session. */
const MAX_HELD = 40;

const savepoint = (name: string): Statement => ({ text: `SAVEPOINT etl_${name}`, isHot: true });
const release = (name: string): Statement => ({ text: `RELEASE etl_${name}`, isHot: true });
const undo = (name: string): Statement[] => [{ text: `ROLLBACK TO etl_${name}` }, release(name)];

export interface Outcome {
  readonly replies?: Reply[];
  readonly error?: Error;
}

/** Runs statements that may fail without failing the transaction. */
export class Tries {
  /** Statements that wait to travel with the next ones. */
  private pending: Statement[] = [];
  /** The statements that `hold` has run, by savepoint. */
  private held: Statement[][] = [];

  constructor(private readonly send: RunStatements) {}

  readonly run: RunStatements = async (statements) => {
    const before = this.pending.splice(0);
    return (await this.send([...before, ...statements])).slice(before.length);
  };

  attempt(statements: readonly Statement[]): Promise<Outcome> {
    return this.inSavepoint('try', [...statements, release('try')]);
  }

  /** Like `attempt`, for any number of writes within an `atomically` that is going to fail. */
  async hold(statements: Statement[]): Promise<Outcome> {
    if (this.held.length >= MAX_HELD) await this.mergeHeld();
    const outcome = await this.inSavepoint(`held${this.held.length}`, statements);
    if (!outcome.error) this.held.push(statements);
    return outcome;
  }

  /** If the work fails, the next statement that is sent finds all of it undone. */
  async atomically<T>(work: () => Promise<T>): Promise<T> {
    const opening = savepoint('all');
    const hasSent = (): boolean => this.pending.at(-1) !== opening;
    this.pending.push(opening);
    try {
      const result = await work();
      if (hasSent()) await this.run([release('all')]);
      return result;
    } catch (error) {
      this.pending = hasSent() ? undo('all') : this.pending.slice(0, -1);
      this.held = [];
      throw error;
    }
  }

  private async inSavepoint(name: string, statements: readonly Statement[]): Promise<Outcome> {
    try {
      return { replies: (await this.run([savepoint(name), ...statements])).slice(1) };
    } catch (error) {
      if (!isRefusedByDatabase(error)) throw error;
      this.pending = undo(name);
      return { error: error as Error };
    }
  }

  /** Runs the later savepoints again as one. A savepoint is included only if that at least doubles it, which bounds the cost. */
  private async mergeHeld(): Promise<void> {
    const from = this.held.findIndex(({ length }, at) => length <= this.held.slice(at + 1).flat().length);
    const statements = this.held.splice(from).flat();
    this.pending = undo(`held${from}`);
    const { error } = await this.hold(statements);
    if (error) throw new TransientError('Rows changed while a batch was searched for bad records', { cause: error });
  }
}
