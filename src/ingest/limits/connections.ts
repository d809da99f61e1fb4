import type { Deadline } from '../../internal/deadline.js';
import { FairQueue, type Share, type Turn } from '../../internal/fair-queue.js';
import { processWide } from '../../internal/process-wide.js';
import type { Store } from '../../store/store.js';

/** Workers wait as one caller, since only a claim tells whose job a connection is for. */
const WORKERS = Symbol('workers');

/** How long a connection is kept from a principal's requests, for its jobs that were passed over. */
const KEEP_MS = 100;

interface JobTurn extends Turn {
  /** Those that have their whole share, so that no job of theirs may be claimed in this turn. */
  readonly fullPrincipals: readonly string[];
  /** Resolves when one of them has given up a connection. */
  readonly roomMade: Promise<void>;
  /** Counts the turn toward the share of the principal whose job was claimed. */
  assignTo(principal: string): void;
}

/** The turns at a store's connections. A principal's requests and jobs have one share. */
class Connections extends FairQueue {
  /** The principal of each running job. */
  private readonly jobs: string[] = [];

  /** The principals whose jobs a claim has had to leave out, and whom to tell when that may end. */
  private readonly passedOver = new Set<string>();
  private room = newSignal();
  /** The principals that have just made room. Under a flood, their requests would otherwise always take it first. */
  private readonly keptFor = new Set<unknown>();
  private keepTimer: NodeJS.Timeout | undefined;

  enterForJob(deadline: Deadline): JobTurn | Promise<JobTurn> {
    return this.enter(WORKERS, deadline) as JobTurn | Promise<JobTurn>;
  }

  protected override take(share: Share, bytes: number): Turn | JobTurn {
    if (share.caller !== WORKERS) return super.take(share, bytes);
    const fullPrincipals = this.fullPrincipals();
    for (const principal of fullPrincipals) this.passedOver.add(principal);
    this.keptFor.clear();
    const turn = super.take(share, bytes);
    let assigned: string | undefined;
    return {
      reweigh: turn.reweigh,
      fullPrincipals,
      roomMade: this.room.given,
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

  protected override moveOn(changed?: Share): void {
    for (const principal of this.passedOver) if (this.heldBy(principal) < this.openTurns) this.keepRoomOf(principal);
    super.moveOn(changed);
  }

  protected override hasTurnFor(share: Share | undefined): boolean {
    if (share?.caller === WORKERS) return this.hasTurnForJob(share);
    if (!share || !super.hasTurnFor(share)) return false;
    if (this.keptFor.has(share.caller)) return this.heldBy(share.caller) + 1 < this.openTurns;
    // Its own jobs, which may run for minutes, must not keep a principal from asking after them.
    return share.turns === 0 || this.heldBy(share.caller) < this.openTurns;
  }

  private hasTurnForJob({ turns }: Share): boolean {
    const free = this.maxTurns - this.turns;
    if (free === 0 || turns >= this.openTurns) return false;
    if (free > 1) return true;
    // The last connection is for a request, unless no job could otherwise run beside those of a full principal.
    const [full] = this.fullPrincipals();
    return this.jobs.filter((principal) => principal === full).length === turns;
  }

  private keepRoomOf(principal: string): void {
    this.passedOver.delete(principal);
    this.keptFor.add(principal);
    clearTimeout(this.keepTimer);
    this.keepTimer = setTimeout(() => {
      this.keptFor.clear();
      this.moveOn();
    }, KEEP_MS).unref();
    this.room.give();
    this.room = newSignal();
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

function newSignal(): { readonly given: Promise<void>; give(): void } {
  let give!: () => void;
  const given = new Promise<void>((resolve) => {
    give = resolve;
  });
  return { given, give };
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
