// Several jobs that only append rows may share a transaction, as long as each has the outcome that it would have alone.
// They are written as one batch, unless the table could let a row see the rows of a later job.

import type { Statement } from '../../postgres/driver/driver.js';
import { withStatements } from '../../store/tx-lookup.js';
import type { Writer } from '../../store/writer.js';
import type { TableFacts } from '../catalog/facts.js';
import type { KnownTables } from '../catalog/known-tables.js';
import { Savepoints } from '../savepoints.js';

/** Without this, a later job of the group could satisfy a deferred constraint that an earlier job has broken. */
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

/** Whether the table may accept a row because of a later row in the same statement, as a child because of its parent. */
function mayRowsSeeEachOther({ kind, hasTriggers, hasRules, hasRowSecurity, constraints }: TableFacts): boolean {
  const isTable = kind === 'r' || kind === 'p';
  return !isTable || hasTriggers || hasRules || hasRowSecurity || constraints.some(({ references }) => references);
}
