import type { TablePlan } from '../options.js';
import type { Savepoints } from '../write/savepoints.js';
import { type Description, describeTable } from './describe.js';
import { PLACE, stampOf } from './stamp.js';
import { Table } from './table.js';

const IDENTIFY = `SELECT ${PLACE} AS place, ${stampOf('$1::text::regclass')} AS stamp`;
const MAX_PLACES = 1_000;
const MAX_PRINCIPALS = 10_000;

/**
 * The tables that one target has met. Its name may mean another table for each tenant or pool. A guess costs a failed
 * statement if it is wrong, and never a wrong result: see stamp.ts.
 */
export class KnownTables {
  private readonly byPlace = new Map<string, Table>();
  /** Where each principal wrote last, and whether it wrote there the time before too. */
  private readonly habits = new Map<string | undefined, { readonly place: string; readonly isSteady: boolean }>();
  private isInDoubt = false;

  constructor(readonly plan: TablePlan) {}

  guess(principal: string | undefined): Table | undefined {
    if (this.isInDoubt) return undefined;
    if (this.byPlace.size === 1) return this.byPlace.values().next().value;
    const habit = this.habits.get(principal);
    return habit?.isSteady ? this.byPlace.get(habit.place) : undefined;
  }

  /** After a wrong guess there is none until the table has been read, also if the batch that met it gets no further. */
  doubt(): void {
    this.isInDoubt = true;
  }

  /** The table as it is now. Its stamp is cheaper to ask for than its description. */
  async confirm(db: Savepoints, principal: string | undefined, guess = this.guess(principal)): Promise<Table> {
    if (!guess) return this.read(db, principal);
    const [reply] = await db.run([{ text: IDENTIFY, values: [this.plan.table], isHot: true }]);
    const [place, stamp] = reply?.rows[0] ?? [];
    const isSame = place === guess.facts.place && stamp === guess.facts.stamp;
    return isSame && !this.isInDoubt ? guess : this.read(db, principal);
  }

  async read(db: Savepoints, principal: string | undefined): Promise<Table> {
    const text = await describeTable(db, this.plan.table);
    this.isInDoubt = false;
    const { place }: Description = JSON.parse(text);
    const known = this.byPlace.get(place);
    const table = known?.description === text ? known : new Table(this.plan, text);
    remember(this.byPlace, MAX_PLACES, place, table);
    const isSteady = (this.habits.get(principal)?.place ?? place) === place;
    remember(this.habits, MAX_PRINCIPALS, principal, { place, isSteady });
    return table;
  }
}

function remember<Key, Value>(map: Map<Key, Value>, limit: number, key: Key, value: Value): void {
  if (map.set(key, value).size > limit) map.delete(map.keys().next().value as Key);
}
