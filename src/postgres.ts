export type { PgClient, PgPool } from './postgres/driver/pg-client.js';
export type { PgliteDatabase } from './postgres/driver/pglite-driver.js';
export type { PostgresTx, QueryConfig, QueryResult } from './postgres/driver/postgres-tx.js';
export { type Migration, migrations, type SchemaOptions } from './postgres/sql/migrations.js';
export { type PostgresStore, pgliteStore, postgresStore } from './postgres/store.js';
export type { TableTargetOptions } from './table/options.js';
export type { SnapshotCounts } from './table/snapshot/snapshot.js';
export type { TableCounts } from './table/statement/counts.js';
export { type TableTarget, tableTarget } from './table/target.js';
