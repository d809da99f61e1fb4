// The SQLSTATEs that the store's functions raise, to skip the rest of a round trip.
export const KEY_TAKEN = 'ET001';
export const CLAIM_LOST = 'ET002';
export const MADE_READ_ONLY = 'ET003';
export const COMMIT_REFUSED = 'ET020';
