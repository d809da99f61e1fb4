import { KEY_PROFILE } from '../idempotency/key.js';
import { CORRELATION_ID } from '../ingest/events.js';
import type { Schema } from './schemas/named.js';

/** An OpenAPI Header Object. */
export interface Header {
  readonly description: string;
  readonly required: boolean;
  readonly schema: Schema;
}

export const text: Schema = { type: 'string' };
export const correlationId: Schema = { ...text, pattern: CORRELATION_ID.source };
export const delaySeconds: Schema = { type: 'integer', minimum: 0 };

const key = KEY_PROFILE.source.slice(1, -1);
export const idempotencyKey: Schema = { ...text, pattern: `^(${key}|"${key}"(;.*)?)$` };

/** `always` describes a required header or parameter, and `sometimes` an optional one. */
export const always = (description: string, schema: Schema): Header => ({ description, required: true, schema });
export const sometimes = (description: string, schema: Schema): Header => ({ description, required: false, schema });

/** These headers are on every response. */
export const commonHeaders: Readonly<Record<string, Header>> = {
  'Cache-Control': always('No response may be cached.', { ...text, const: 'no-store' }),
  'X-Content-Type-Options': always('The media type is as labelled.', { ...text, const: 'nosniff' }),
  'Correlation-Id': always('Names the request in the logs of the server.', correlationId),
};

export function withCommonHeaders(headers: Readonly<Record<string, Header>> = {}): object {
  const references = Object.keys(commonHeaders).map((name) => [name, { $ref: `#/components/headers/${name}` }]);
  return { ...headers, ...Object.fromEntries(references) };
}

export function parameter(place: 'header' | 'path' | 'query', name: string, details: Header): object {
  return { name, in: place, ...details };
}

/** Every request may have these. The server ignores a value that does not fit, so their schemas allow any text. */
export const commonParameters: Readonly<Record<string, object>> = {
  CorrelationId: parameter(
    'header',
    'Correlation-Id',
    sometimes('Becomes the Correlation-Id of the response, if it is 8 to 128 of `A-Z a-z 0-9 . _ : -`.', text),
  ),
  Traceparent: parameter(
    'header',
    'traceparent',
    sometimes('W3C Trace Context. Without a Correlation-Id, its trace id is used as one.', text),
  ),
};
