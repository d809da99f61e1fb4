import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import type { Files } from './files.js';
import type { Report } from './rules.js';
import { containersIn, type Spot } from './spot.js';

const URL_START = /^([a-z][a-z0-9+.-]*:|\/\/)/i;

/** Follows `$ref`s within files, between them, and to the `$id`s that it was shown. It never fetches a URL. */
export class References {
  private readonly byId = new Map<string, Spot>();

  constructor(
    private readonly files: Files,
    private readonly report: Report,
  ) {}

  learnIds(root: Spot): void {
    for (const spot of containersIn(root)) {
      const id = spot.get('$id').text;
      if (id) this.byId.set(absolute(id, spot.parent).replace(/#$/, ''), spot);
    }
  }

  /** What a reference names. Reports one that names nothing. */
  target(reference: Spot): Spot | undefined {
    const [address = '', fragment = ''] = String(reference.value).split('#');
    // Outside a schema with an `$id`, and in many a file despite one, `#` is the file's root.
    const bases = address
      ? [this.byId.get(absolute(address, reference)) ?? this.fileAt(address, reference)]
      : reference.ancestry().filter((spot) => !spot.parent || spot.get('$id').text);
    const found = bases.map((base) => base && descend(base, percentDecode(fragment))).find((spot) => spot?.exists);
    if (!found) {
      const isRemote = URL_START.test(address) && !bases[0];
      const why = isRemote
        ? 'is not fetched; refer to a file, or to the $id of a schema in --schema-dir'
        : 'is not there, or cannot be read';
      this.report('ref.unresolved', reference, `"${reference.value}" ${why}`);
    }
    return found;
  }

  /** The object that a chain of OpenAPI Reference Objects ends at. */
  follow(start: Spot): Spot | undefined {
    const seen = new Set<unknown>();
    let spot: Spot | undefined = start;
    while (spot?.get('$ref').exists) {
      if (seen.has(spot.value)) {
        this.report('ref.unresolved', start.get('$ref'), 'the references go round in a circle');
        return undefined;
      }
      seen.add(spot.value);
      spot = this.target(spot.get('$ref'));
    }
    return spot;
  }

  private fileAt(address: string, from: Spot): Spot | undefined {
    if (URL_START.test(address)) return undefined;
    const path = percentDecode(address);
    const file = isAbsolute(path) ? path : join(dirname(from.file), path);
    return existsSync(file) ? this.files.read(file) : undefined;
  }
}

/** Resolves an address against the nearest `$id` around it, where that is a URL. */
function absolute(address: string, from: Spot | undefined): string {
  const holder = from?.ancestry().find((spot) => spot.get('$id').text);
  const base = holder && absolute(holder.get('$id').value as string, holder.parent);
  return URL.canParse(address, base) ? new URL(address, base).href : address;
}

function descend(base: Spot, fragment: string): Spot | undefined {
  if (fragment !== '' && !fragment.startsWith('/')) {
    return [...containersIn(base)].find((spot) => spot.first(['$anchor', '$dynamicAnchor'])?.text === fragment);
  }
  const steps = fragment.split('/').slice(1);
  return steps.reduce((spot, step) => spot.get(step.replaceAll('~1', '/').replaceAll('~0', '~')), base);
}
