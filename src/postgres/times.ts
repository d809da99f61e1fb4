// SQL for times, which a store gives and takes as microseconds since the epoch.
export const microseconds = (time: string): string => `(extract(epoch FROM ${time}) * 1000000)::bigint`;
export const timeAt = (value: string): string => `(timestamptz 'epoch' + ${value}::bigint * interval '1 microsecond')`;
export const ago = (ms: string): string => `now() - ${ms}::float8 * interval '1 ms'`;
