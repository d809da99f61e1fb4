// V8 frees dead buffers in its quick garbage collection, the scavenge. But it starts one only when enough JavaScript objects
// have been made, and if about 8 MB of buffers pile up before that, it collects the whole heap instead. A batch that stays
// bytes makes almost no objects, and the buffers in which Node receives it cannot come from the arena. A busy server would
// then collect its whole heap several times a second. It is far cheaper to make some objects that nobody needs.

/** With less than this, full collections come back in the benchmark. */
const GARBAGE_PER_BYTE = 1.5;
/** This fills V8's space for new objects once, so more would do no good. */
const MAX_GARBAGE_BYTES = 16 * 1_048_576;
/** A much longer array would not be put into that space. */
const ARRAY_BYTES = 32_768;
const BYTES_PER_ITEM = 8;

/** Storing each array here keeps V8 from optimising it away. */
const sink: unknown[] = [undefined];

/** Brings the next scavenge nearer, in proportion to a buffer that will soon be garbage. */
export function hastenScavenge(bufferBytes: number): void {
  for (let left = Math.min(GARBAGE_PER_BYTE * bufferBytes, MAX_GARBAGE_BYTES); left > 0; left -= ARRAY_BYTES) {
    sink[0] = new Array(Math.ceil(Math.min(left, ARRAY_BYTES) / BYTES_PER_ITEM));
  }
  sink[0] = undefined;
}
