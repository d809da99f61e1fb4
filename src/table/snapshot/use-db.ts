import { withStatements } from '../../store/tx-lookup.js';
import { Savepoints } from '../savepoints.js';

/** Lends the load's connection for one step. It is not kept between steps, since reading the next part needs it too. */
export type UseDb = <T>(use: (db: Savepoints) => Promise<T>) => Promise<T>;

/** Each step counts as progress, so that a long load does not time out. */
export function dbOfLoad(load: { noteProgress(): void }, tx: unknown): UseDb {
  return (use) => {
    load.noteProgress();
    return withStatements(tx, (run) => use(new Savepoints(run)));
  };
}
