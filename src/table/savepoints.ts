// In PostgreSQL, a statement that fails spoils its whole transaction. `tableTarget` must go on after a failed write, to find
// out why it failed, so it wraps each of its round trips in a savepoint.
import { isRefusedByDatabase } from '../postgres/driver/classify.js';
import type { Reply, Statement } from '../postgres/driver/driver.js';
import type { RunStatements } from '../store/tx-lookup.js';

const SAVEPOINT: Statement = { text: 'SAVEPOINT etl_try', isHot: true };
const RELEASE: Statement = { text: 'RELEASE etl_try', isHot: true };
const UNDO: readonly Statement[] = [{ text: 'ROLLBACK TO etl_try' }, RELEASE];

export class Savepoints {
  /** `send` runs statements without a savepoint, for those whose failure ends the transaction anyway. */
  constructor(readonly send: RunStatements) {}

  /** Runs the statements. If the database refuses one, all are undone before its error is thrown. */
  readonly run: RunStatements = (statements) => this.enclose(statements, [RELEASE]);

  /** Runs the statements, and undoes them whether or not they succeed. */
  readonly runAndUndo: RunStatements = (statements) => this.enclose(statements, UNDO);

  private async enclose(statements: readonly Statement[], ending: readonly Statement[]): Promise<Reply[]> {
    try {
      return (await this.send([SAVEPOINT, ...statements, ...ending])).slice(1, -ending.length);
    } catch (error) {
      if (isRefusedByDatabase(error)) await this.send(UNDO);
      throw error;
    }
  }
}
