// The members that a target wants from each record. A name with dots, such as `address.city`, is also a path. So besides
// the names themselves, this knows each start of one, such as `address`. rows/member-finder.ts looks for them in a record.
import { plainName } from '../../records/trace.js';
import type { TablePlan } from '../options.js';

/** A name that the target wants, or the start of a path, or both. */
export interface Wanted {
  readonly name: string;
  /** The indexes in `Table.fed` of the columns that it feeds. The index after the last stands for the member of `deleteWhen`. */
  readonly columns: number[];
  /** The same for the longer paths that start with it. */
  readonly innerColumns: number[];
  /** Whether a column stores it whole, so that no member inside it is lost. */
  isStored: boolean;
}

export class WantedMembers {
  /** How many different indexes the lists of `Wanted` have. */
  readonly count: number;
  private readonly byName = new Map<string, Wanted>();
  /** Where two names differ only in case, this has neither. */
  private readonly byUpperCase = new Map<string, Wanted | undefined>();
  private readonly byPlainName = new Map<string, string>();

  /** `fed` has the member of each fed column. */
  constructor(fed: readonly string[], { deleteWhen }: TablePlan) {
    const names = deleteWhen ? [...fed, deleteWhen.member] : fed;
    this.count = names.length;
    for (const [at, name] of names.entries()) {
      const wanted = this.add(name);
      wanted.columns.push(at);
      wanted.isStored ||= at < fed.length;
      for (const { index } of name.matchAll(/\./g)) this.add(name.slice(0, index)).innerColumns.push(at);
    }
  }

  /** Finds the name as it is written, or else in another case. */
  find(name: string): Wanted | undefined {
    return this.byName.get(name) ?? this.byUpperCase.get(name.toUpperCase());
  }

  /** The wanted name that was probably meant, as `first_name` is by `First Name`. It only serves to advise the client. */
  resembling(name: string): string | undefined {
    return this.byPlainName.get(plainName(name));
  }

  private add(name: string): Wanted {
    const known = this.byName.get(name);
    if (known) return known;
    const wanted = { name, columns: [], innerColumns: [], isStored: false };
    this.byName.set(name, wanted);
    this.byPlainName.set(plainName(name), name);
    this.byUpperCase.set(name.toUpperCase(), this.byUpperCase.has(name.toUpperCase()) ? undefined : wanted);
    return wanted;
  }
}
