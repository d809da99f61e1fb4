import { createRequire } from 'node:module';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { receipt } from 'etl-contract';
import { postgresStore } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { serve } from '../support/serve.js';

describe.runIf(hasPostgres)('OpenTelemetry’s instrumentation of pg', () => {
  const db = useDatabase('postgres');

  test('may add comments to queries, and its spans tell what a batch does without its data', async () => {
    const exporter = new InMemorySpanExporter();
    const tracing = new PgInstrumentation({ addSqlCommenterCommentToQueries: true, enhancedDatabaseReporting: true });
    tracing.setTracerProvider(new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
    // It patches pg when that is required.
    createRequire(import.meta.url)('pg');
    onTestFinished(() => tracing.disable());

    const store = postgresStore(db.newPool(), { schema: uniqueName('s') });
    await store.migrate();
    const target = (_, { tx }) => tx.query('SELECT current_query() AS sent').then(({ rows }) => receipt(rows[0]));
    const { post } = await serve({ store, target });
    exporter.reset();
    const secrets = { key: 'secret-key-of-some-length', tenant: 'secret-tenant' };
    const { json } = await post('/process?receipt=true', [{ id: 'secret-id' }], secrets);
    expect(json.result.sent).toContain('traceparent=');

    const spans = exporter.getFinishedSpans().filter(({ name }) => name.includes('etl-contract'));
    expect(spans.map(({ name }) => name)).toEqual([
      `pg.query:etl-contract BEGIN lock_key INSERT ${db.name}`,
      `pg.query:etl-contract SAVEPOINT save_result COMMIT ${db.name}`,
    ]);
    expect(spans[0].attributes['db.query.text']).toContain('lock_key($1');
    expect(JSON.stringify(spans.map(({ attributes }) => attributes))).not.toContain('secret');
  });
});
