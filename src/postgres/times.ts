// A store gives and takes times as microseconds since the epoch. These functions take and give SQL expressions.
export const microseconds = (time: string): string => `(extract(epoch FROM ${time}) * 1000000)::bigint`;
export const timeAt = (value: string): string => `(timestamptz 'epoch' + ${value}::bigint * interval '1 microsecond')`;
export const ago = (ms: string): string => `now() - ${ms}::float8 * interval '1 ms'`;
