import type { Parameter, Reply, TextRow } from '../../postgres/driver/driver.js';
import type { RunStatements } from '../../store/tx-lookup.js';

/** Sends one statement through an ORM. It gives each row as an object whose members are the columns, in order. */
export type OrmQuery = (text: string, values: (string | null)[], isHot: boolean) => PromiseLike<readonly object[]>;

const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/** Sends the store's statements where it cannot reach a `pg` client. Each then takes a round trip of its own. */
export function oneByOne(query: OrmQuery): RunStatements {
  return async (statements) => {
    const replies: Reply[] = [];
    for (const { text, values = [], isHot = false } of statements) {
      const rows = await query(text, values.map(toParameter), isHot);
      // The rows of postgres.js are a subclass of Array, for which `map` and `Array.from` are slow.
      const texts: TextRow[] = [];
      for (let at = 0; at < rows.length; at++) texts.push(Object.values(rows[at] as object).map(toText));
      replies.push({ command: '', rows: texts });
    }
    return replies;
  };
}

function toParameter(value: Parameter): string | null {
  return value instanceof Uint8Array ? utf8.decode(value) : (value ?? null);
}

/** Undoes the ORM's parsing of the few columns that are not text. */
function toText(value: unknown): string | null {
  if (typeof value === 'boolean') return value ? 't' : 'f';
  return value === null || value === undefined ? null : String(value);
}
