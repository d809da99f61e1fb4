// Compiled as ESM, against what a CommonJS module has made.
import { createEtlApi, startWorker } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { api, ownStore, store } from './exports-its-api.cjs';

createEtlApi({ name: 'own', store: ownStore, target: (_, { tx }) => tx.push('row') });
createEtlApi({ name: 'sql', store, target: (_, { tx }) => tx.query('SELECT 1') });
nodeHandler(api, { principal: () => 'a' });
startWorker(api);
