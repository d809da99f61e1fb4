/** A busy server makes more deletions than this between two of V8's quick garbage collections. */
const DELETIONS_PER_COPY = 128;

/**
 * A long-lived Map whose entries come and go with each request. A Map builds itself a new table every few deletions. Once one
 * table has grown old, V8 puts all later ones among the old objects too, where they and their entries stay until a full garbage
 * collection. So the entries are moved to a new Map now and then, whose tables die young.
 *
 * Do not change it while you go through its `values`.
 */
export class BusyMap<Key, Value> {
  private entries = new Map<Key, Value>();
  private deletionCount = 0;

  get size(): number {
    return this.entries.size;
  }

  get(key: Key): Value | undefined {
    return this.entries.get(key);
  }

  set(key: Key, value: Value): void {
    this.entries.set(key, value);
  }

  delete(key: Key): boolean {
    if (!this.entries.delete(key)) return false;
    // A large Map is copied less often, so that a deletion takes the same time on average.
    if (++this.deletionCount >= DELETIONS_PER_COPY + this.entries.size) {
      this.entries = new Map(this.entries);
      this.deletionCount = 0;
    }
    return true;
  }

  /** Gives the values in the order in which their keys were added. */
  values(): Iterable<Value> {
    return this.entries.values();
  }
}
