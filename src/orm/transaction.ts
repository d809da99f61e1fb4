import { driverErrorIn } from '../postgres/driver/classify.js';
import type { Parameter, Reply, Statement } from '../postgres/driver/driver.js';
import { TargetFailureError } from '../store/errors.js';
import { Gate } from './gate.js';
import type { OpenTransaction, Transact } from './orm.js';

const ROLL_BACK = new Error('etl-contract rolls this transaction back');
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/** An ORM's transaction, whose callback is kept waiting until the store commits or rolls back. */
export class OrmTransaction<Tx> {
  private constructor(
    readonly gate: Gate,
    private readonly open: OpenTransaction<Tx>,
    /** Lets the callback return or throw, and settles as the ORM's transaction method does. */
    private readonly leave: (shouldCommit: boolean) => Promise<unknown>,
  ) {}

  static begin<Tx>(transact: Transact<Tx>): Promise<OrmTransaction<Tx>> {
    return new Promise((resolve, reject) => {
      const gate = new Gate();
      const body = (open: OpenTransaction<Tx>): Promise<void> =>
        new Promise((commit, rollBack) => {
          const leave = (shouldCommit: boolean): Promise<unknown> => {
            if (shouldCommit) commit();
            else rollBack(ROLL_BACK);
            return outcome;
          };
          resolve(new OrmTransaction(gate, open, leave));
        });
      const outcome = Promise.resolve(transact(gate, body));
      outcome.catch((error) => reject(driverErrorIn(error)));
    });
  }

  get tx(): Tx {
    return this.open.tx;
  }

  async send({ text, values = [], isHot }: Statement): Promise<Reply> {
    if (this.gate.loss) throw this.gate.loss;
    try {
      const rows = await this.open.query(text, values.map(toParameter), isHot);
      return { command: '', rows: Array.from(rows, (row) => Object.values(row).map(toText)) };
    } catch (error) {
      this.gate.fail(error);
      throw driverErrorIn(error);
    }
  }

  /** Stops at the first that fails, or lets PostgreSQL refuse the rest. */
  async sendAll(statements: readonly Statement[]): Promise<Reply[]> {
    if (this.open.keepsOrder) return Promise.all(statements.map((statement) => this.send(statement)));
    const replies: Reply[] = [];
    for (const statement of statements) replies.push(await this.send(statement));
    return replies;
  }

  async commit(): Promise<void> {
    const { misuse, loss } = this.gate;
    if (misuse || loss) {
      await this.rollBack();
      throw loss ?? new TargetFailureError('The target spoiled its transaction', { cause: misuse });
    }
    await this.end('commit').catch((error) => Promise.reject(driverErrorIn(error)));
  }

  /** An ORM's call may send several statements, and none of them may come after the ROLLBACK. */
  async rollBack(): Promise<void> {
    this.gate.close();
    await this.gate.drain();
    await this.end('rollback').catch(() => {});
  }

  private async end(ending: 'commit' | 'rollback'): Promise<void> {
    this.gate.ending = ending;
    try {
      await this.leave(ending === 'commit');
    } finally {
      this.gate.ending = undefined;
    }
  }
}

function toParameter(value: Parameter): string | null {
  return value instanceof Uint8Array ? utf8.decode(value) : (value ?? null);
}

/** Undoes the ORM's parsing of the few columns that are not text. */
function toText(value: unknown): string | null {
  if (typeof value === 'boolean') return value ? 't' : 'f';
  return value === null || value === undefined ? null : String(value);
}
