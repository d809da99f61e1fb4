import { expect } from 'vitest';
import { newKey } from './serve.js';

/** Sends the batches as parts to a server from `serve`, and gives their ids. */
export async function sendParts(server, batches, request) {
  const ids = [];
  for (const batch of batches) {
    const { status, json } = await server.post('/loads/parts', batch, request);
    expect(status).toBe(200);
    ids.push(json.partId);
  }
  return ids;
}

/** Sends and submits a whole load, and gives its job's id. */
export async function sendLoad(server, batches, { snapshot, key = newKey(), ...request } = {}) {
  const parts = await sendParts(server, batches, { key, ...request });
  const { status, json } = await server.post('/loads', { parts, snapshot }, { key, ...request });
  expect(status).toBe(202);
  return json.jobRecordId;
}

/** Makes a batch for each text, with a record for each of its letters. */
export const batchesOf = (...texts) => texts.map((text) => [...text].map((id) => ({ id })));
