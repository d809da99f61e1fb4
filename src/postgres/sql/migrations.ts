// Creates and upgrades the store's schema. Each migration is a numbered `.sql` file in this folder, which the build embeds.
// A released migration never changes, so a change to the schema is a new file. To see the schema as it stands, read
// schema.sql, which `node scripts/write-schema.js` generates.

/// <reference path="./raw.d.ts" />
import { setTimeout as sleep } from 'node:timers/promises';
import { Deadline } from '../../internal/deadline.js';
import { checkOptions, rule } from '../../internal/options.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Driver } from '../driver/driver.js';
import { isName, literal, quote } from '../identifier.js';
import { BEGIN, COMMIT, Connection } from '../transaction/connection.js';
import version1 from './001-keys-and-jobs.sql?raw';
import version2 from './002-results-and-order.sql?raw';
import version3 from './003-reminders-and-leaner-keys.sql?raw';

export interface SchemaOptions {
  /** The name of the PostgreSQL schema that holds the keys and jobs. The default is `etl_contract`. */
  readonly schema?: string;
}

export interface Migration {
  readonly version: number;
  /** This text has several statements, which you must run in one transaction. The last one records the version. */
  readonly sql: string;
}

/**
 * In these texts, `@schema@` stands for the quoted name of the schema. `@escaped_schema@` stands for the same inside an
 * `E'…'` string.
 */
const TEMPLATES = [version1, version2, version3];

const MIGRATION_TIMEOUT_MS = 3_600_000;

/** Requests queue up behind a migration that waits for a table's lock, so it gives up after this long and tries again. */
const LOCK_WAIT_MS = 1_000;
const LOCK_TROUBLE = /^(55P03|40P01)$/;

// A "$" is refused because the name appears inside dollar-quoted function bodies.
export const schemaRules = {
  schema: rule('a name of 1 to 63 bytes without "$"', (name) => isName(name) && !name.includes('$')),
};

export function schemaName(caller: string, options: SchemaOptions): string {
  checkOptions(caller, options, schemaRules);
  return options.schema ?? 'etl_contract';
}

/** Returns the migrations as SQL text, oldest first, so that you can run them with a migration tool of your own. */
export function migrations(options: SchemaOptions = {}): Migration[] {
  const quoted = quote(schemaName('migrations', options));
  const escaped = literal(quoted).slice("E'".length, -1);
  return TEMPLATES.map((template, index) => ({
    version: index + 1,
    sql: template.replace(/@schema@|@escaped_schema@/g, (found) => (found === '@schema@' ? quoted : escaped)),
  }));
}

/** Applies the migrations that the schema lacks, all in one transaction. */
export function migrate(driver: Driver, schema: string): Promise<void> {
  return Deadline.within(MIGRATION_TIMEOUT_MS, async (deadline) => {
    for (;;) {
      let connection: Connection | undefined;
      try {
        connection = await Connection.open(driver, deadline);
        return await applyMissing(connection, schema, deadline);
      } catch (error) {
        // A developer reads this error at start-up, so throw the driver's own error and not our wrapper.
        if (!LOCK_TROUBLE.test(sqlStateOf(error) ?? '')) throw (error as Error).cause ?? error;
      } finally {
        await connection?.close(deadline);
      }
      await sleep(LOCK_WAIT_MS);
    }
  });
}

async function applyMissing(connection: Connection, schema: string, deadline: Deadline): Promise<void> {
  // Replicas that start together migrate one after another, under this lock.
  const lock = {
    text: `SELECT 1 FROM pg_advisory_xact_lock(hashtextextended('etl-contract ' || $1, 0))`,
    values: [schema],
  };
  // `to_regclass` could answer from a cache that was filled before the lock was granted. `pg_tables` is read afresh.
  const find = { text: `SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations'`, values: [schema] };
  const [, , found] = await connection.send([BEGIN, lock, find], deadline);
  const latest = { text: `SELECT max(version) FROM ${quote(schema)}.migrations` };
  const version = found?.rows.length ? Number((await connection.send([latest], deadline))[0]?.rows[0]?.[0]) : 0;

  if (version > TEMPLATES.length) {
    throw new Error(
      `The schema "${schema}" is at version ${version}, which is newer than this release of etl-contract ` +
        `knows (${TEMPLATES.length}). Upgrade the package.`,
    );
  }
  for (const { sql } of migrations({ schema }).slice(version)) {
    // Some drivers take only one statement at a time, so the migration is wrapped in a DO block.
    const block = `BEGIN SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; EXECUTE ${literal(sql)}; END`;
    await connection.send([{ text: `DO ${literal(block)}` }], deadline);
  }
  await connection.send([COMMIT], deadline);
}
