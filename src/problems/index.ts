export {
  type ExtensionType,
  type JobRouteProblemCode,
  jobRouteCatalog,
  type LoadProblemCode,
  loadCatalog,
  type ProblemCode,
  type ProblemDefinition,
  problemCatalog,
  type RetryClass,
} from './catalog.js';
export { type CatalogOptions, defineCatalog, type OwnCatalog, type ProblemSpec } from './define-catalog.js';
export { type ParsedProblem, parseProblem } from './parse.js';
export { EtlProblem, type InputError, type ProblemOptions } from './problem.js';
export { PROBLEM_MEDIA_TYPE, type RenderedProblem, type RenderOptions, renderProblem } from './render.js';
export { type FailedAttempt, type RetryAdvice, retryAdvice, retryByStatus } from './retry.js';
