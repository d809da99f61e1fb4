import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import { SchemaIndex } from '../contract/schema-index.js';
import type { Files } from './files.js';
import type { Report } from './rules.js';
import type { Spot } from './spot.js';

const URL_START = /^([a-z][a-z0-9+.-]*:|\/\/)/i;

/** Follows `$ref`s within files, between them, and to the `$id`s that it was shown. It never fetches a URL. */
export class References {
  private readonly index = new SchemaIndex();
  private readonly roots = new Map<unknown, Spot>();

  constructor(
    private readonly files: Files,
    private readonly report: Report,
  ) {}

  /** Makes the `$id`s of a file known. */
  learnIds(root: Spot): void {
    this.roots.set(root.value, root);
    this.index.add(root.value);
  }

  /** What a reference names. Reports one that names nothing. */
  target(reference: Spot): Spot | undefined {
    let why = 'is not there, or cannot be read';
    const found = this.index.find(reference.parent?.value, String(reference.value), (address) => {
      if (!URL_START.test(address)) return this.open(address, reference);
      why = 'is not fetched; refer to a file, or to the $id of a schema in --schema-dir';
      return undefined;
    });
    if (found) return found.steps.reduce((spot, step) => spot.get(step), this.roots.get(found.document) as Spot);
    this.report('ref.unresolved', reference, `"${reference.value}" ${why}`);
    return undefined;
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

  private open(address: string, from: Spot): unknown {
    const path = percentDecode(address);
    const file = isAbsolute(path) ? path : join(dirname(from.file), path);
    const root = existsSync(file) ? this.files.read(file) : undefined;
    if (root) this.learnIds(root);
    return root?.value;
  }
}
