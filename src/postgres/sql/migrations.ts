import { setTimeout as sleep } from 'node:timers/promises';
import { Deadline } from '../../internal/deadline.js';
import { checkOptions, rule } from '../../internal/options.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Driver } from '../driver/driver.js';
import { isName, literal, quote } from '../identifier.js';
import { BEGIN, COMMIT, Connection } from '../transaction/connection.js';
import { schemaV1 } from './v1.js';
import { schemaV2 } from './v2.js';
import { schemaV3 } from './v3.js';

export interface SchemaOptions {
  /** Where keys and jobs live. Default `etl_contract`. */
  readonly schema?: string;
}

export interface Migration {
  readonly version: number;
  /** Several statements, to be run in one transaction. It records its own version. */
  readonly sql: string;
}

/** A released step never changes; a change is a new step. */
const steps = [schemaV1, schemaV2, schemaV3];

const MIGRATION_TIMEOUT_MS = 3_600_000;

/** Requests queue up behind a step that waits for a table, so it soon gives way to them and tries again. */
const LOCK_WAIT_MS = 1_000;
const LOCK_TROUBLE = /^(55P03|40P01)$/;

// The name appears inside dollar-quoted function bodies.
export const schemaRules = {
  schema: rule('a name of 1 to 63 bytes without "$"', (name) => isName(name) && !name.includes('$')),
};

export function schemaName(caller: string, options: SchemaOptions): string {
  checkOptions(caller, options, schemaRules);
  return options.schema ?? 'etl_contract';
}

/** The migrations as SQL text, for a migration tool of your own. */
export function migrations(options: SchemaOptions = {}): Migration[] {
  const s = quote(schemaName('migrations', options));
  return steps.map((step, index) => ({
    version: index + 1,
    sql: `${index === 0 ? createSchema(s) : ''}${step(s)}\nINSERT INTO ${s}.migrations (version) VALUES (${index + 1});\n`,
  }));
}

/** `IF NOT EXISTS` would demand the right to create schemas even where an administrator has made this one. */
const createSchema = (s: string): string => `DO $etl$ BEGIN
  IF to_regnamespace($name$${s}$name$) IS NULL THEN CREATE SCHEMA ${s}; END IF;
END $etl$;
`;

export function migrate(driver: Driver, schema: string): Promise<void> {
  return Deadline.within(MIGRATION_TIMEOUT_MS, async (deadline) => {
    for (;;) {
      let connection: Connection | undefined;
      try {
        connection = await Connection.open(driver, deadline);
        return await applySteps(connection, schema, deadline);
      } catch (error) {
        // The caller is a developer at start-up, who is best served by the driver's own words.
        if (!LOCK_TROUBLE.test(sqlStateOf(error) ?? '')) throw (error as Error).cause ?? error;
      } finally {
        await connection?.close(deadline);
      }
      await sleep(LOCK_WAIT_MS);
    }
  });
}

async function applySteps(connection: Connection, schema: string, deadline: Deadline): Promise<void> {
  // Replicas that start together take turns here. The query reads the catalog afresh, where a cache might not.
  const lock = {
    text: `SELECT 1 FROM pg_advisory_xact_lock(hashtextextended('etl-contract ' || $1, 0))`,
    values: [schema],
  };
  const find = { text: `SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations'`, values: [schema] };
  const [, , found] = await connection.send([BEGIN, lock, find], deadline);
  const latest = { text: `SELECT max(version) FROM ${quote(schema)}.migrations` };
  const version = found?.rows.length ? Number((await connection.send([latest], deadline))[0]?.rows[0]?.[0]) : 0;

  if (version > steps.length) {
    throw new Error(
      `The schema "${schema}" is at version ${version}, which is newer than this release of etl-contract ` +
        `knows (${steps.length}). Upgrade the package.`,
    );
  }
  for (const { sql } of migrations({ schema }).slice(version)) {
    // A block makes one command of many, which is all that some drivers take.
    const block = `BEGIN SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; EXECUTE ${literal(sql)}; END`;
    await connection.send([{ text: `DO ${literal(block)}` }], deadline);
  }
  await connection.send([COMMIT], deadline);
}
