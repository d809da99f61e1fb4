// Turns the options `target` and `around` into the `Writer` that the rest of the core uses.
import { UsageError } from '../../internal/usage-error.js';
import type { JsonObject } from '../../json/exact-number.js';
import type { Records } from '../../records/forms.js';
import { RefusedRecords } from '../../store/refused-records.js';
import type { Around, Target, TargetContext } from '../../store/target.js';
import type { BuiltInTarget, SnapshotCall, Writer, WriterCall } from '../../store/writer.js';
import { filledOnUse, ignoresRecords } from './ignores-records.js';
import { isRefusal, pointIntoGiven, pointIntoLoad } from './pointers.js';
import { requireTxUse } from './require-tx-use.js';

type Call<Input, Context> = (input: Input, context: Context) => Promise<unknown>;

export function writerOf(
  target: Target & Partial<BuiltInTarget>,
  around: Around | undefined,
  keptDepth: number,
): Writer {
  // A wrapper or a copy of a built-in target may carry its `writer` too, but must be called like any other function.
  const builtIn = target.writer?.standsFor.target === target ? target.writer : undefined;
  const write = builtIn?.write ?? callWithObjects(target, true);
  const keepsCheck = builtIn && builtIn.standsFor.check === target.check;
  const check = keepsCheck ? builtIn.check : target.check && callWithObjects(target.check, false);
  const keepsSnapshot = builtIn && builtIn.standsFor.snapshot === target.snapshot;
  const snapshot = keepsSnapshot ? builtIn.snapshot : target.snapshot && snapshotWithObjects(target.snapshot);
  const snapshotTakesObjects = !keepsSnapshot && snapshot !== undefined;
  if (builtIn && !around) return { ...builtIn, check, snapshot, snapshotTakesObjects, keptDepth };

  // An `around` may do anything, so its writer has no shortcut and no groups, and promises nothing about order.
  const wrap = <Input, Context extends TargetContext<unknown>>(call: Call<Input, Context>): Call<Input, Context> =>
    around ? withAround(around, call) : call;
  return {
    write: wrap(write),
    check: check && wrap(check),
    snapshot: snapshot && wrap(snapshot),
    findLoadFaults: builtIn?.findLoadFaults && wrap(builtIn.findLoadFaults),
    checkMade: builtIn?.checkMade,
    takesObjects: !builtIn,
    snapshotTakesObjects,
    mayOverwriteNewer: true,
    keptDepth,
  };
}

function callWithObjects(callee: Target, mustUseTx: boolean): WriterCall {
  const needsObjects = !ignoresRecords(callee);
  return async ({ records }, context) => {
    let given: JsonObject[] | undefined;
    // The target may sort its array, and its pointers then lead into that.
    const held: JsonObject[] = [];
    function fill(): JsonObject[] {
      if (given) return given;
      given = records.takeObjects() as JsonObject[];
      for (const record of given) held.push(record);
      return given;
    }
    if (needsObjects) fill();
    try {
      const checkUse = requireTxUse(context.tx);
      const returned = await callee(needsObjects ? held : filledOnUse(held, fill), context);
      if (mustUseTx && records.count > 0) checkUse(returned);
      return returned;
    } catch (error) {
      throw isRefusal(error) ? pointIntoGiven(error, records, fill(), held) : error;
    }
  };
}

function snapshotWithObjects(callee: NonNullable<Target['snapshot']>): SnapshotCall {
  return async ({ batches, recordCount }, context) => {
    let last: { records: Records; given: JsonObject[]; offset: number } | undefined;
    async function* readObjects(): AsyncGenerator<JsonObject[]> {
      for await (const { records, offset } of batches) {
        last = { records, given: records.takeObjects() as JsonObject[], offset };
        yield [...last.given];
      }
    }
    try {
      const checkUse = requireTxUse(context.tx);
      const returned = await callee({ [Symbol.asyncIterator]: readObjects }, context);
      if (recordCount > 0) checkUse(returned);
      return returned;
    } catch (error) {
      // A `tableTarget` that the host has called points into what it was given, which comes from the latest batch.
      if (!(error instanceof RefusedRecords) || !last) throw error;
      throw pointIntoLoad(pointIntoGiven(error, last.records, last.given, last.given), last.offset);
    }
  };
}

/**
 * The outcome is the target's, whatever the hook returns or catches. So a hook cannot lose a receipt, or commit a key
 * without its rows.
 */
function withAround<Input, Context extends TargetContext<unknown>>(
  around: Around,
  call: Call<Input, Context>,
): Call<Input, Context> {
  return async (input, context) => {
    let written: Promise<unknown> | undefined;
    let isOver = false;
    try {
      await around(context, () => {
        if (written || isOver) return Promise.reject(new UsageError('around must call run once, before it returns'));
        written = call(input, context);
        // If the hook does not await this, a rejection would count as unhandled and end the process.
        written.catch(() => {});
        return written;
      });
    } finally {
      isOver = true;
    }
    if (!written) throw new UsageError('around returned without calling run');
    return written;
  };
}
