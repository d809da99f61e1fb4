import { batch, record } from './batch-schemas.js';
import { type CatalogData, catalogData } from './catalog-data.js';
import { acceptedJob, job, jobPage } from './job-schemas.js';
import { NamedSchemas, type Reference, type Schema } from './named-schemas.js';
import { documentOf, type OpenApiDocument } from './openapi.js';
import { problemDescription, problemSchema } from './problem-schemas.js';
import { receipt } from './receipt-schemas.js';
import { anyServer, type Subject } from './subject.js';
import { mapSubschemas } from './subschemas.js';

/** The data files of the package, by their path below it. */
export interface ContractFiles {
  'catalog.json': CatalogData;
  'openapi.json': OpenApiDocument;
  [schema: `schemas/v1/${string}.json`]: Schema;
}

type Body = (subject: Subject, named: NamedSchemas) => Reference;

const problem: Body = (subject, named) =>
  named.refer('Problem', () => ({
    description: 'An RFC 9457 problem with one of the codes in catalog.json.',
    type: 'object',
    oneOf: [...subject.settings.problems.values()].map((definition) => problemSchema(definition, subject, named)),
  }));

/** A published schema never changes, so what a query adds to a body has a file of its own. */
const withoutReceipts =
  (body: Body): Body =>
  (subject, named) =>
    body({ ...subject, isWithoutReceipts: true }, named);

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

/** The contract that every server keeps, whatever its options. The build writes these files. */
export function contractFiles(): ContractFiles {
  const subject = anyServer();
  const schemas = Object.entries(bodies).map(([name, body]) => {
    const path = `schemas/v1/${name}.json`;
    return [path, standalone(path, body, subject)];
  });
  const openApi = documentOf([subject], {
    license: { name: 'MIT', identifier: 'MIT' },
    securityScheme: { type: 'http', scheme: 'bearer', description: 'The host authenticates, and may use another way.' },
  });
  return JSON.parse(
    JSON.stringify({ 'catalog.json': catalogData(), 'openapi.json': openApi, ...Object.fromEntries(schemas) }),
  );
}

/** A file that holds all it refers to, so that it loads alone. */
function standalone(path: string, body: Body, subject: Subject): Schema {
  const named = new NamedSchemas('#/$defs/');
  const title = body(subject, named).$ref.split('/').pop() as string;
  const { [title]: root, ...$defs } = Object.fromEntries(named.byName);
  return withoutFormats({
    $schema: 'https://json-schema.org/draft/2020-12/schema',
    $id: `urn:etl-contract:${path}`,
    title,
    ...root,
    ...(named.byName.size > 1 && { $defs }),
  });
}

/** Formats are hints for generators. A strict validator refuses them without a plug-in, and patterns do the checking. */
function withoutFormats({ format: _, ...schema }: Schema): Schema {
  return mapSubschemas(schema, withoutFormats);
}
