import type { Deadline } from '../../internal/deadline.js';
import type { NewKey, StoredKey, Work, WriteOutcome } from '../../store/store.js';
import { sqlStateOf } from '../drivers/classify.js';
import type { Statement } from '../drivers/driver.js';
import type { PostgresTx } from '../drivers/guarded-tx.js';
import { KEY_TAKEN } from '../schema/v1.js';
import { BEGIN, COMMIT, type Connection } from '../transaction/connection.js';
import { type Database, impatience } from '../transaction/database.js';
import { RunningKeys } from './running-keys.js';
import { WriteGroups } from './write-groups.js';

/** A transaction under a key: the key, then a target's work, then statements of the store. */
export interface KeyedWrite {
  readonly key: NewKey;
  readonly namesJob: boolean;
  readonly work: Work<PostgresTx> | undefined;
  readonly statements: readonly Statement[];
  readonly bytes: number;
  readonly deadline: Deadline;
}

interface Member {
  readonly write: KeyedWrite;
  readonly deadline: Deadline;
  readonly bytes: number;
  onKey(): void;
}

/** Beyond this size, the rows cost so much that sharing a transaction gains nothing. */
const GROUPABLE_BYTES = 65_536;

const GROUP_PATIENCE = impatience(250);

export class KeyedWrites {
  private readonly running = new RunningKeys();
  private readonly groups = new WriteGroups<Member>((members) => this.commitTogether(members));
  private readonly takeKeySql: string;

  constructor(private readonly db: Database) {
    this.takeKeySql = `SELECT ${db.schema}.take_key($1, $2, $3, $4, $5, $6)`;
  }

  write(write: KeyedWrite): Promise<WriteOutcome> {
    const { key, deadline } = write;
    return this.running.run(key.hash, deadline, (onKey) => {
      const member = { write, deadline, bytes: write.bytes, onKey };
      const alone = (): Promise<WriteOutcome> =>
        this.db.use(deadline, (connection) => this.writeAlone(connection, member));
      return write.work || write.bytes > GROUPABLE_BYTES ? alone() : this.groups.run(member, alone);
    });
  }

  async find(hash: string, deadline: Deadline): Promise<StoredKey | undefined> {
    if (this.running.isExecuting(hash)) return undefined;
    const found = await this.db.use(deadline, (connection) => this.lookUp(connection, hash, false, deadline));
    return found as StoredKey | undefined;
  }

  /** Without a target's work in between, this is one round trip: if the key is taken, the rest is skipped. */
  private async writeAlone(connection: Connection, { write, deadline, onKey }: Member): Promise<WriteOutcome> {
    for (;;) {
      const opening = [BEGIN, this.takeKey(write, deadline, onKey)];
      try {
        if (write.work) {
          await connection.send(opening, deadline);
          await connection.run(write.work, deadline);
        }
        await connection.send([...(write.work ? [] : opening), ...write.statements, COMMIT], deadline);
        return 'committed';
      } catch (error) {
        if (sqlStateOf(error) !== KEY_TAKEN) throw error;
      }
      // A replay can lose the lock to another replay, so only the ledger can tell which this is.
      const found = await this.lookUp(connection, write.key.hash, true, deadline);
      if (found !== 'evicted') return found ?? 'in_progress';
    }
  }

  private commitTogether(members: readonly Member[]): Promise<unknown> {
    const { deadline } = members.reduce((a, b) => (a.deadline.remainingMs <= b.deadline.remainingMs ? a : b));
    const onKeys = (): void => {
      for (const member of members) member.onKey();
    };
    return this.db.use(deadline, (connection) => {
      const keys = members.map(({ write }, at) =>
        this.takeKey(write, deadline, at === members.length - 1 ? onKeys : undefined),
      );
      return connection.send(
        [BEGIN, ...keys, GROUP_PATIENCE, ...members.flatMap(({ write }) => write.statements), COMMIT],
        deadline,
      );
    });
  }

  private takeKey({ key, namesJob }: KeyedWrite, deadline: Deadline, onDone: (() => void) | undefined): Statement {
    const values = [String(deadline.remainingMs), key.hash, key.digest, key.api, key.response, String(namesJob)];
    return { text: this.takeKeySql, values, isHot: true, onDone };
  }

  private async lookUp(
    connection: Connection,
    hash: string,
    mayEvict: boolean,
    deadline: Deadline,
  ): Promise<StoredKey | 'evicted' | undefined> {
    const find = {
      text: `SELECT * FROM ${this.db.schema}.find_key($1, $2)`,
      values: [hash, String(mayEvict)],
      isHot: true,
    };
    const [rows] = await this.db.transactOn(connection, deadline, find);
    const [digest, response, evicted] = rows?.[0] ?? [];
    if (digest) return { digest, response: response as string };
    return evicted === 't' ? 'evicted' : undefined;
  }
}
