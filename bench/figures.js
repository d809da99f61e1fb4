export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The median of the round-by-round ratios, with the lowest and the highest. */
export function ratio(values, baseline) {
  const ratios = values.map((value, round) => value / baseline[round]);
  return `${median(ratios).toFixed(2)} (${Math.min(...ratios).toFixed(2)}–${Math.max(...ratios).toFixed(2)})`;
}

export const whole = (value) => Math.round(value).toLocaleString('en-US');

/** Measures each name in each round, starting one further on each time, and gives the results by name. */
export async function interleave(names, rounds, measure) {
  const results = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < names.length; turn++) {
      const name = names[(turn + round) % names.length];
      results[name].push(await measure(name));
    }
  }
  return results;
}

export function printTable(title, head, rows) {
  console.log(`\n${title}\n`);
  for (const row of [head, head.map(() => '---'), ...rows]) console.log(`| ${row.join(' | ')} |`);
}
