// Remembers what the catalog has said of a target's table, so that a write need not ask first. The table's name may mean
// another table in each database or search path, so there is one description for each such place. Before a write, the place
// can only be guessed. A wrong guess costs a failed statement, but never a wrong result: see stamp.ts.
import type { TablePlan } from '../options.js';
import type { Savepoints } from '../savepoints.js';
import { describeTable } from './describe.js';
import type { TableFacts } from './facts.js';
import { PLACE, stampOf } from './stamp.js';
import { Table } from './table.js';

const READ_STAMP = `SELECT ${PLACE} AS place, ${stampOf('$1::text::regclass')} AS stamp`;
const MAX_PLACES = 1_000;
const MAX_PRINCIPALS = 10_000;

export class KnownTables {
  private readonly byPlace = new Map<string, Table>();
  /** For each principal, the place where `read` last found it, and whether it had been there the time before too. */
  private readonly lastPlaces = new Map<string | undefined, { readonly place: string; readonly isSteady: boolean }>();

  constructor(readonly plan: TablePlan) {}

  /** Gives the table that this principal most likely writes to, without asking the database. */
  guess(principal: string | undefined): Table | undefined {
    if (this.byPlace.size === 1) return this.byPlace.values().next().value;
    const last = this.lastPlaces.get(principal);
    return last?.isSteady ? this.byPlace.get(last.place) : undefined;
  }

  /** Gives the table as it is now. If there is a guess, it first asks only for the stamp, which is far cheaper than `read`. */
  async confirm(db: Savepoints, principal: string | undefined, guess = this.guess(principal)): Promise<Table> {
    if (!guess) return this.read(db, principal);
    const [reply] = await db.run([{ text: READ_STAMP, values: [this.plan.table], isHot: true }]);
    const [place, stamp] = reply?.rows[0] ?? [];
    return place === guess.facts.place && stamp === guess.facts.stamp ? guess : this.read(db, principal);
  }

  /** Reads the table from the catalog. If nothing has changed, it gives the same object as before. */
  async read(db: Savepoints, principal: string | undefined): Promise<Table> {
    const text = await describeTable(db, this.plan.table);
    const { place }: TableFacts = JSON.parse(text);
    const known = this.byPlace.get(place);
    const table = known?.description === text ? known : new Table(this.plan, text);
    remember(this.byPlace, MAX_PLACES, place, table);
    const isSteady = (this.lastPlaces.get(principal)?.place ?? place) === place;
    remember(this.lastPlaces, MAX_PRINCIPALS, principal, { place, isSteady });
    return table;
  }
}

/** Sets an entry, and drops the oldest if the map then has more than `limit`. */
function remember<Key, Value>(map: Map<Key, Value>, limit: number, key: Key, value: Value): void {
  if (map.set(key, value).size > limit) map.delete(map.keys().next().value as Key);
}
