/** The entries move to a new Map after so many deletions. A busy server makes more between two quick garbage collections. */
const DELETIONS_PER_COPY = 128;

/**
 * A long-lived Map whose entries come and go with each request. A Map builds itself a new table every few deletions. Once V8
 * takes one table for long-lived, it does so with all later ones, and keeps them and their entries until a full garbage
 * collection. So the entries are moved to a new Map now and then, whose tables the quick collections can free.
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
