// Checks real responses against an OpenAPI document.
import { Ajv2020 } from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import { contractFiles, openApiFor } from 'etl-contract/contract';
import { expect, onTestFinished, vi } from 'vitest';

/** Headers that HTTP or the host adds, and a document does not list. */
const TRANSPORT = /^(connection|content-length|content-type|date|keep-alive|transfer-encoding|x-powered-by)$/;

const pointerTo = (steps) => steps.map((step) => `/${String(step).replaceAll('/', '~1')}`).join('');

/** The schemas of responses allow unknown members. These tests do not, so that each member that we send is described. */
function closed(document) {
  const close = ([name, schema]) => {
    const isOfHost = name.includes('Record') && !name.endsWith('Problem');
    return [name, schema.properties && !isOfHost ? { additionalProperties: false, ...schema } : schema];
  };
  const schemas = Object.fromEntries(Object.entries(document.components.schemas).map(close));
  return { ...document, components: { ...document.components, schemas } };
}

export class Contract {
  constructor(document) {
    this.document = document;
    this.ajv = addFormats(new Ajv2020({ strictTypes: false, strictTuples: false }));
    this.ajv.addVocabulary([...Object.keys(document), 'discriminator']).addSchema(closed(document), 'document');
  }

  /** Every operation, with its `path` and `method`. */
  get operations() {
    return Object.entries(this.document.paths).flatMap(([path, item]) =>
      Object.entries(item).map(([method, operation]) => ({ path, method, ...operation })),
    );
  }

  /** What is wrong with `value` by the schema at `steps`. */
  faults(steps, value) {
    const validate = this.ajv.getSchema(`document#${encodeURI(pointerTo(steps))}`);
    return validate(value) ? [] : [this.ajv.errorsText(validate.errors)];
  }

  /** What is wrong with an answer of the form `{ status, headers, text }`. */
  violations(operationId, { status, headers, text }) {
    const operation = this.operations.find((each) => each.operationId === operationId);
    const response = operation?.responses[status];
    if (!response) return [`${operationId} has no status ${status}`];
    const steps = ['paths', operation.path, operation.method, 'responses', status];
    const found = [
      ...this.#headerFaults(steps, response, headers),
      ...this.#bodyFaults(steps, response, headers, text),
    ];
    return found.map((fault) => `${operationId} ${status}: ${fault}`);
  }

  *#headerFaults(steps, response, headers) {
    const unlisted = new Set(Object.keys(headers).filter((name) => !TRANSPORT.test(name)));
    for (const [name, { $ref }] of Object.entries(response.headers ?? {})) {
      const place = $ref ? $ref.split('/').slice(1) : [...steps, 'headers', name];
      const { required, schema } = place.reduce((parent, step) => parent[step], this.document);
      const text = headers[name.toLowerCase()];
      unlisted.delete(name.toLowerCase());
      if (text === undefined) {
        if (required) yield `${name} is missing`;
        continue;
      }
      const value = schema.type === 'integer' && /^\d+$/.test(text) ? Number(text) : text;
      for (const fault of this.faults([...place, 'schema'], value)) yield `${name}: ${fault}`;
    }
    for (const name of unlisted) yield `${name} is not listed`;
  }

  #bodyFaults(steps, { content }, headers, text) {
    if (!content) return text === '' ? [] : ['there is a body'];
    const mediaType = headers['content-type']?.split(';')[0];
    if (!content[mediaType]) return [`${mediaType} is not listed`];
    const body = mediaType.endsWith('json') ? JSON.parse(text) : text;
    return this.faults([...steps, 'content', mediaType, 'schema'], body).map((fault) => `body: ${fault}`);
  }
}

export const shippedContract = new Contract(contractFiles()['openapi.json']);

/** The compiled contracts by the text of their document. Compiling is slow, and most tests use one of a few documents. */
const contracts = new Map();

export function contractOf(api) {
  const document = openApiFor(api, { title: 'Under test' });
  const text = JSON.stringify(document);
  if (!contracts.has(text)) contracts.set(text, new Contract(document));
  return contracts.get(text);
}

/**
 * Checks each answer that `fetch` gets from the routes of `server` against the shipped document and the API's own, and
 * fails the running test at its end if one did not fit. `check` takes an answer that came another way.
 */
export function watchResponses({ api, baseUrl }, against = [shippedContract, contractOf(api)]) {
  const mount = baseUrl.slice(0, baseUrl.length - api.settings.basePath.length);
  const answers = [];
  const violations = [];

  function check(method, url, answer) {
    const route = url.startsWith(`${mount}/`) && api.match(method, url.slice(mount.length).split('?')[0]);
    if (!route) return;
    answers.push({ operationId: route.name, ...answer });
    violations.push(...against.flatMap((contract) => contract.violations(route.name, answer)));
  }

  // Each server of a test wraps the `fetch` of the one before.
  const send = globalThis.fetch;
  vi.stubGlobal('fetch', async (url, init) => {
    const response = await send(url, init);
    const { status, headers } = response;
    const text = await response.clone().text();
    check(init?.method ?? 'GET', String(url), { status, headers: Object.fromEntries(headers), text });
    return response;
  });
  onTestFinished(() => {
    vi.unstubAllGlobals();
    expect(violations).toEqual([]);
  });
  return { answers, violations, check };
}
