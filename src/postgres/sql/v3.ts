import { keysV3 } from './v3-keys.js';
import { listingV3 } from './v3-listing.js';
import { locksV3 } from './v3-locks.js';
import { turnsV3 } from './v3-turns.js';
import { upkeepV3 } from './v3-upkeep.js';

/** The parts of migration 3, in the order in which they run. Each takes the quoted name of the schema. */
const parts: ((s: string) => string)[] = [upkeepV3, turnsV3, listingV3, keysV3, locksV3];

export const schemaV3 = (s: string): string => parts.map((part) => part(s)).join('');
