import { type CatalogData, catalogData } from './catalog-data.js';
import { anyServer, type DescribedApi } from './described-api.js';
import { mapSubschemas } from './json-schema/subschemas.js';
import { documentOf, type OpenApiDocument } from './openapi.js';
import { batch, record } from './schemas/batch.js';
import { acceptedJob, job, jobPage } from './schemas/job.js';
import { NamedSchemas, type Reference, type Schema } from './schemas/named.js';
import { problemDescription, problemSchema } from './schemas/problem.js';
import { receipt } from './schemas/receipt.js';

/** The data files of the package, by their path within it. */
export interface ContractFiles {
  'catalog.json': CatalogData;
  'openapi.json': OpenApiDocument;
  [schema: `schemas/v1/${string}.json`]: Schema;
}

type Body = (api: DescribedApi, named: NamedSchemas) => Reference;

/** The v1 schemas were published with these codes. A later code is only in catalog.json and openapi.json. */
const V1_CODES =
  `etl_payload_too_large etl_batch_too_large etl_invalid_json etl_invalid_record etl_invalid_idempotency_key
  etl_idempotency_principal_required etl_idempotency_request_in_progress etl_idempotency_key_reused
  etl_job_submission_in_progress etl_job_submission_key_reused etl_job_not_found etl_target_unavailable
  etl_target_failure etl_internal_error etl_invalid_job_page_limit etl_invalid_job_page_cursor
  etl_invalid_job_page_filter etl_job_already_succeeded etl_job_already_failed etl_job_precondition_failed`.split(
    /\s+/,
  );

const problem: Body = (api, named) =>
  named.refer('Problem', () => ({
    description: 'An RFC 9457 problem with one of the codes in catalog.json.',
    type: 'object',
    oneOf: [...api.settings.problems.values()].map((definition) => problemSchema(definition, api, named)),
  }));

/** A published schema never changes, so the members that `receipt` and `onInvalid` add are in separate files. */
const withoutReceipts =
  (body: Body): Body =>
  (api, named) =>
    body({ ...api, isWithoutReceipts: true }, named);

const bodies: Record<string, Body> = {
  batch,
  record,
  job: withoutReceipts(job),
  'job-page': withoutReceipts(jobPage),
  'accepted-job': (_, named) => acceptedJob(named),
  'problem-description': (_, named) => named.refer('ProblemDescription', problemDescription),
  problem: withoutReceipts(problem),
  receipt,
  'receipt-job': job,
  'receipt-problem': problem,
};

/** Returns the contract that every server keeps, whatever its options. The build writes these files. */
export function contractFiles(): ContractFiles {
  const api = anyServer();
  const problems = new Map([...api.settings.problems].filter(([code]) => V1_CODES.includes(code)));
  const v1 = { ...api, settings: { ...api.settings, problems } };
  const schemas = Object.entries(bodies).map(([name, body]) => {
    const path = `schemas/v1/${name}.json`;
    return [path, standalone(path, body, v1)];
  });
  const openApi = documentOf([api], {
    license: { name: 'MIT', identifier: 'MIT' },
    securityScheme: { type: 'http', scheme: 'bearer', description: 'The host authenticates, and may use another way.' },
  });
  return JSON.parse(
    JSON.stringify({ 'catalog.json': catalogData(), 'openapi.json': openApi, ...Object.fromEntries(schemas) }),
  );
}

/** Makes a schema file that holds everything it refers to, so that it can be loaded alone. */
function standalone(path: string, body: Body, api: DescribedApi): Schema {
  const named = new NamedSchemas('#/$defs/');
  const title = body(api, named).$ref.split('/').pop() as string;
  const { [title]: root, ...$defs } = Object.fromEntries(named.byName);
  return withoutFormats({
    $schema: 'https://json-schema.org/draft/2020-12/schema',
    $id: `urn:etl-contract:${path}`,
    title,
    ...root,
    ...(named.byName.size > 1 && { $defs }),
  });
}

/** Removes `format`, which a strict validator refuses without a plug-in. The patterns check the same. */
function withoutFormats({ format: _, ...schema }: Schema): Schema {
  return mapSubschemas(schema, withoutFormats);
}
