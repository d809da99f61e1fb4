export type { StoreCheck, StoreHarness } from './store-probe.js';
export { storeSuite } from './store-suite.js';
