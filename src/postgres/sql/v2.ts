import { guardV2 } from './v2-guard.js';
import { jobsV2 } from './v2-jobs.js';
import { keysV2 } from './v2-keys.js';
import { locksV2 } from './v2-locks.js';
import { tablesV2 } from './v2-tables.js';

/** `s` is the quoted name of the schema. Keys come first, the order in which a running server locks the two tables. */
export const schemaV2 = (s: string): string => keysV2(s) + locksV2(s) + guardV2(s) + tablesV2(s) + jobsV2(s);
