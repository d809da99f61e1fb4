import type { EtlApiOptions } from '../../ingest/settings.js';
import type { BuiltInCode } from '../../problems/catalog.js';
import type { DescribedApi } from '../described-api.js';
import { type Header, text, withCommonHeaders } from '../headers.js';
import type { NamedSchemas, Schema } from '../schemas/named.js';

/** The parts of an OpenAPI operation that differ from route to route. paths.ts adds the rest. */
export interface Operation {
  readonly summary: string;
  readonly description: string;
  /** The option that turns the route on, if it is off by default. */
  readonly option?: keyof EtlApiOptions;
  /** `public` never asks for a principal, and `optional` may do without one. */
  readonly access: 'public' | 'optional' | 'principal';
  readonly parameters: readonly object[];
  readonly requestBody?: object;
  /** The responses that are not problems of ours, by status. */
  readonly responses: Readonly<Record<number, object>>;
  /** The codes that the route can answer with, apart from `commonCodes` in paths.ts. */
  readonly codes: readonly BuiltInCode[];
}

export type DescribeOperation = (api: DescribedApi, named: NamedSchemas) => Operation;

export const replayFlag: Schema = { ...text, enum: ['true', 'false'] };

export function jsonResponse(description: string, schema: Schema, headers?: Record<string, Header>): object {
  return { description, headers: withCommonHeaders(headers), content: { 'application/json': { schema } } };
}
