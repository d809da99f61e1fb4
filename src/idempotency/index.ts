export { digestPayload } from './digest.js';
export { formatIdempotencyKey, parseIdempotencyKey } from './key.js';
