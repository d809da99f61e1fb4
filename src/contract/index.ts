export type { CatalogData, RetryRules } from './catalog-data.js';
export { type ContractFiles, contractFiles } from './files.js';
export { type OpenApiDocument, type OpenApiOptions, openApiFor } from './openapi.js';
