import { randomUUID } from 'node:crypto';
import { CORRELATION_ID } from '../ingest/events.js';
import type { EtlRequest } from './messages.js';

// W3C Trace Context §3.2: version ff and ids of all zeros are invalid, and only later versions may have more fields.
const TRACEPARENT = /^(?!ff|00-.{52}-)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-|$)/;

export function correlationIdOf(request: EtlRequest): string {
  const given = request.header('correlation-id');
  if (given !== undefined && CORRELATION_ID.test(given)) return given;
  return request.header('traceparent')?.match(TRACEPARENT)?.[1] ?? randomUUID();
}
