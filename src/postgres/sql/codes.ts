// The SQLSTATEs that the store's functions raise. Several statements go out in one round trip, and an error is the only way
// in which one of them can keep the COMMIT behind it from running.
export const KEY_TAKEN = 'ET001';
export const CLAIM_LOST = 'ET002';
export const BAD_SETTINGS = 'ET003';
export const OTHER_ISOLATION = 'ET004';
export const COMMIT_REFUSED = 'ET020';
