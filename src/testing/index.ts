export type { AuditCheck } from '../audit/check.js';
export { type AuditReport, type AuditResult, auditChecks, auditServer } from '../audit/index.js';
export type { AuditOptions } from '../audit/options.js';
export type { StoreCheck, StoreHarness } from './store-probe.js';
export { storeSuite } from './store-suite.js';
