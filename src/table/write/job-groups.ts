// Several jobs that only append may share a transaction, as long as each fares as it would alone.

import type { Statement } from '../../postgres/driver/driver.js';
import { withStatements } from '../../store/tx-lookup.js';
import type { Writer } from '../../store/writer.js';
import type { TableFacts } from '../catalog/facts.js';
import type { KnownTables } from '../catalog/known-tables.js';
import { Savepoints } from '../savepoints.js';

/** Otherwise a later job of a group could mend what an earlier one has broken, before the COMMIT checks it. */
const CHECK_AT_ONCE: Statement = { text: `DO 'BEGIN SET CONSTRAINTS ALL IMMEDIATE; END'` };

export function groupOpenerOf(tables: KnownTables): Writer['openGroup'] {
  return (tx, principal) =>
    withStatements(tx, async (run) => {
      const { facts } = await tables.confirm(new Savepoints(run), principal);
      if (!mayRowsSeeEachOther(facts)) return 'as_one_batch';
      await run([CHECK_AT_ONCE]);
      return 'job_by_job';
    });
}

/** Whether the fate of a row may depend on the later rows of its statement, as that of a child on its parent's. */
function mayRowsSeeEachOther({ kind, hasTriggers, hasRules, hasRowSecurity, constraints }: TableFacts): boolean {
  const isTable = kind === 'r' || kind === 'p';
  return !isTable || hasTriggers || hasRules || hasRowSecurity || constraints.some(({ references }) => references);
}
