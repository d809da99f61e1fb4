import type { Deadline } from '../internal/deadline.js';
import { FairQueue, type Share, type Turn } from '../internal/fair-queue.js';
import { processWide } from '../internal/process-wide.js';
import type { Store } from '../store/store.js';

/** Workers wait as one caller, since only a claim tells whose job a connection is for. */
const WORKERS = Symbol('workers');

/** How long a worker waits for a principal that has its whole share to give up a connection, and so let its jobs in. */
const PATIENCE_MS = 100;

interface JobTurn extends Turn {
  /** Those that have their whole share, so that no job of theirs may be claimed in this turn. */
  readonly fullPrincipals: readonly string[];
  /** Counts the turn toward the share of the principal whose job was claimed. */
  assignTo(principal: string): void;
}

/** The turns at a store's connections. A principal's requests and jobs have one share. */
class Connections extends FairQueue {
  /** The principal of each running job. */
  private readonly jobs: string[] = [];

  enterForJob(deadline: Deadline): Promise<JobTurn> {
    const entering = this.enter(WORKERS, deadline) as JobTurn | Promise<JobTurn>;
    const reminder = 'then' in entering ? setInterval(() => this.moveOn(), PATIENCE_MS / 2) : undefined;
    return Promise.resolve(entering).finally(() => clearInterval(reminder));
  }

  protected override take(share: Share, bytes: number): Turn | JobTurn {
    if (share.caller !== WORKERS) return super.take(share, bytes);
    const fullPrincipals = this.fullPrincipals();
    const turn = super.take(share, bytes);
    let assigned: string | undefined;
    return {
      reweigh: turn.reweigh,
      fullPrincipals,
      assignTo: (principal) => {
        assigned = principal;
        this.jobs.push(principal);
        this.moveOn();
      },
      leave: () => {
        if (assigned !== undefined) this.jobs.splice(this.jobs.indexOf(assigned), 1);
        turn.leave();
      },
    };
  }

  protected override hasTurnFor(share: Share | undefined): boolean {
    if (share?.caller === WORKERS) return this.hasTurnForJob(share);
    // Its own jobs, which may run for minutes, must not keep a principal from asking after them.
    return super.hasTurnFor(share) && (!share?.turns || this.heldBy(share.caller) < this.openTurns);
  }

  private hasTurnForJob({ turns, waiting: [first] }: Share): boolean {
    const free = this.maxTurns - this.turns;
    if (free === 0 || turns >= this.openTurns) return false;
    const [full] = this.fullPrincipals();
    if (full !== undefined && !(first && performance.now() - first.since >= PATIENCE_MS)) return false;
    // The last connection is for a request, unless no job could otherwise run beside those of a full principal.
    return free > 1 || this.jobs.filter((principal) => principal === full).length === turns;
  }

  /** A turn whose claim is still under way may become anyone's. */
  private heldBy(caller: unknown): number {
    const othersJobs = this.jobs.filter((principal) => principal !== caller).length;
    return (this.shares.get(caller)?.turns ?? 0) + (this.shares.get(WORKERS)?.turns ?? 0) - othersJobs;
  }

  private fullPrincipals(): string[] {
    if (this.turns < this.openTurns) return [];
    const requesting = [...this.shares.values()].flatMap(({ caller, turns }) => (turns > 0 ? [caller] : []));
    return [...new Set([...requesting, ...this.jobs])].filter(
      (caller): caller is string => typeof caller === 'string' && this.heldBy(caller) >= this.openTurns,
    );
  }
}

const queues = processWide('connection-queues', () => new WeakMap<object, Connections>());

/** All APIs and workers on a store's pool share them. */
export function connectionsOf(store: Store): Pick<Connections, 'enter' | 'enterForJob'> {
  const shared = store.pool ?? store;
  let queue = queues.get(shared);
  if (!queue) {
    queue = new Connections(store.pool?.size ?? Infinity);
    queues.set(shared, queue);
  }
  return queue;
}
