export type { QueryConfig, QueryResult } from './drivers/driver.js';
export type { PostgresTx } from './drivers/guarded-tx.js';
export type { PgPool } from './drivers/pg-driver.js';
export type { PgClient } from './drivers/pg-session.js';
export type { PgliteDatabase } from './drivers/pglite-driver.js';
export { type Migration, migrations, type SchemaOptions } from './schema/migrations.js';
export { type PostgresStore, pgliteStore, postgresStore } from './store.js';
export type { TableTargetOptions } from './table/options.js';
export { type TableTarget, tableTarget } from './table/target.js';
