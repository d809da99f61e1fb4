const DAY_MS = 86_400_000;
const MAX_KNOWN_DAYS = 10_000;

/**
 * Gives a test for whether a local time, in ISO 8601, does not exist in a zone because its clocks were put forward.
 * PostgreSQL would store such a time as a later one.
 */
export function skippedTimesOf(timeZone: string): (localTime: string) => boolean {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  function offsetAt(instant: number): number {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT(\D)(\d+):(\d+):?(\d+)?/.exec(format.format(instant)) ?? [];
    return (sign === '+' ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  }

  // `offsetAt` is slow, and on nearly all days the offset does not change. So the offsets before and after each day are kept.
  const offsetsAround = new Map<number, readonly number[]>();
  return (localTime) => {
    const onTheClock = Date.parse(`${localTime.slice(0, 10)}T${localTime.slice(11, 19) || '00:00'}Z`);
    const midnight = Math.floor(onTheClock / DAY_MS) * DAY_MS;
    if (offsetsAround.size > MAX_KNOWN_DAYS) offsetsAround.clear();
    const offsets = offsetsAround.get(midnight) ?? [offsetAt(midnight - DAY_MS), offsetAt(midnight + 2 * DAY_MS)];
    offsetsAround.set(midnight, offsets);
    // The time exists if, read with one of the two offsets, it is an instant at which the zone has that offset.
    return offsets[0] !== offsets[1] && offsets.every((offset) => offsetAt(onTheClock - offset) !== offset);
  };
}
