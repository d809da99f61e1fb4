// A good record can fail in the search only because another one is bad, as a child does whose parent was refused. This file
// takes such faults back. That loses nothing: at least one fault always remains, so the batch is refused. It then comes again,
// mended by the client or, under `skip`, without the bad records, and the doubtful records are judged then.
import { detailOf } from '../../store/error-facts.js';
import type { Constraint } from '../catalog/facts.js';
import type { Fault } from '../rows/faults.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import type { KeyRanks } from '../script/key-order.js';
import { findNeeds, type Needs } from './needs.js';
import { inOrderOfNeeds } from './needs-order.js';

export async function forgetDoubtfulFaults(
  db: Savepoints,
  rows: Rows,
  keys: KeyRanks,
  needs: Needs,
  deferred: readonly Constraint[],
): Promise<void> {
  const { faults } = rows;
  function forget(positions: readonly number[]): void {
    if (positions.length < faults.size) for (const position of positions) faults.delete(position);
  }

  // A follower is a record that failed and needs a bad record. That cannot excuse a CHECK, which sees only its own row.
  const followers = faultsWhere(
    rows,
    (position, { rule }) => rule !== 'constraint_check' && (needs.get(position) ?? []).some((each) => faults.has(each)),
  );
  // Under `skip` the bad record will be left out and not mended, so most of its followers are bad for good.
  if (rows.input.onInvalid === 'skip') forget(await findUntriedRings(db, rows, followers));
  else if (followers.length < faults.size) forget(followers);
  // Here the bad records all need each other, and would all excuse each other. So only a missing parent is an excuse.
  else forget(followers.filter((position) => faults.get(position)?.rule === 'constraint_foreign_key'));

  if (deferred.length > 0 && rows.table.changesRows) forget(findMendedLater(rows, keys, deferred));
}

/**
 * Finds the followers that point to each other in a ring, and those that need such a ring. `findNeeds` links a record only
 * to the first record that has the key it points to. If that one is bad and a later one has the same key, there may be a
 * good ring through the later one, which the search has never tried as one part.
 */
async function findUntriedRings(db: Savepoints, rows: Rows, followers: readonly number[]): Promise<number[]> {
  const positions = followers.toSorted((a, b) => a - b);
  const needs = await findNeeds(db.run, rows, positions, new Map());
  if (needs.size === 0) return [];
  const found = new Set<number>();
  for (const part of inOrderOfNeeds(positions, needs)) {
    const needsRing = needs.get(part[0] as number)?.some((needed) => found.has(needed));
    if (part.length > 1 || needsRing) for (const position of part) found.add(position);
  }
  return [...found];
}

/**
 * Finds the records that broke a deferred constraint, but are followed by a good record with the same key. The search checks
 * such a constraint after each record, while the real write checks only the row that the last one leaves.
 */
function findMendedLater(rows: Rows, keys: KeyRanks, deferred: readonly Constraint[]): number[] {
  const lastGoodOfKey = new Map<number | undefined, number>();
  for (const [position, key] of keys) if (!rows.faults.has(position)) lastGoodOfKey.set(key, position);
  return faultsWhere(
    rows,
    (position, { cause }) =>
      position < (lastGoodOfKey.get(keys.get(position)) ?? 0) &&
      deferred.some(({ name }) => name === detailOf(cause, 'constraint')),
  );
}

/** Gives the positions of the records whose fault passes the test. */
function faultsWhere({ faults }: Rows, test: (position: number, fault: Fault) => boolean): number[] {
  return [...faults].flatMap(([position, fault]) => (test(position, fault) ? position : []));
}
