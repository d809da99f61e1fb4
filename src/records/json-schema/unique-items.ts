import { createHash } from 'node:crypto';

const MAX_KEY_LENGTH = 64;

/** Finds equal items by a key for each, not by comparing every pair. Use one for each record. */
export class UniqueItems {
  /** The keys of large values, which a recursive schema asks for again at each level above them. */
  private digests: Map<unknown, string> | undefined;

  holdsFor(items: readonly unknown[]): boolean {
    if (items.length < 2) return true;
    const seen = new Set<string>();
    return items.every((item, count) => seen.add(this.keyOf(item)).size > count);
  }

  /** A short text that two values share only if they are equal. */
  private keyOf(value: unknown): string {
    if (typeof value !== 'object' || value === null) {
      const text = JSON.stringify(value);
      return text.length > MAX_KEY_LENGTH ? digest(text) : text;
    }
    const known = this.digests?.get(value);
    if (known) return known;
    const text = Array.isArray(value) ? `[${value.map((item) => this.keyOf(item))}]` : this.printMembers(value);
    if (text.length <= MAX_KEY_LENGTH) return text;
    const key = digest(text);
    this.digests ??= new Map();
    this.digests.set(value, key);
    return key;
  }

  private printMembers(object: object): string {
    const members = Object.entries(object).map(([name, item]) => `${JSON.stringify(name)}:${this.keyOf(item)}`);
    return `{${members.sort()}}`;
  }
}

const digest = (text: string): string => `#${createHash('sha256').update(text).digest('base64')}`;
