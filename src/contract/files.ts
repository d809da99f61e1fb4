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

const problem: Body = (api, named) =>
  named.refer('Problem', () => ({
    description: 'An RFC 9457 problem with one of the codes in catalog.json.',
    type: 'object',
    oneOf: [...api.settings.problems.values()].map((definition) => problemSchema(definition, api, named)),
  }));

const bodies: Record<string, Body> = {
  batch,
  record,
  job,
  'job-page': jobPage,
  'accepted-job': (_, named) => acceptedJob(named),
  'problem-description': (_, named) => named.refer('ProblemDescription', problemDescription),
  problem,
  receipt,
  // These two are older names, which users still import.
  'receipt-job': job,
  'receipt-problem': problem,
};

/** Returns the contract that every server keeps, whatever its options. The build writes these files. */
export function contractFiles(): ContractFiles {
  const api = anyServer();
  const schemas = Object.entries(bodies).map(([name, body]) => {
    const path = `schemas/v1/${name}.json`;
    return [path, standalone(path, body, api)];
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
