export type { QueryConfig, QueryResult } from './driver.js';
export type { PostgresTx } from './guarded-tx.js';
export { type Migration, migrations, type SchemaOptions } from './migrations.js';
export type { PgPool } from './pg-driver.js';
export type { PgliteDatabase } from './pglite-driver.js';
export { type PostgresStore, pgliteStore, postgresStore } from './store.js';
export type { TableTargetOptions } from './table/options.js';
export { tableTarget } from './table/target.js';
