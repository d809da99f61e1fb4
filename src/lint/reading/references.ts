import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import { SchemaIndex } from '../../contract/json-schema/schema-index.js';
import type { Report } from '../rules.js';
import type { FileNode } from './file-node.js';
import type { Files } from './files.js';

const URL_START = /^([a-z][a-z0-9+.-]*:|\/\/)/i;

/** Follows `$ref`s within files, between them, and to the `$id`s that `learnIds` has found. It never fetches a URL. */
export class References {
  private readonly index = new SchemaIndex();
  private readonly roots = new Map<unknown, FileNode>();

  constructor(
    private readonly files: Files,
    private readonly report: Report,
  ) {}

  /** Makes the `$id`s of a file known. */
  learnIds(root: FileNode): void {
    this.roots.set(root.value, root);
    this.index.add(root.value);
  }

  /** Returns the node that a reference points to, and reports a reference that points to nothing. */
  target(reference: FileNode): FileNode | undefined {
    let why = 'is not there, or cannot be read';
    const found = this.index.find(reference.parent?.value, String(reference.value), (address) => {
      if (!URL_START.test(address)) return this.open(address, reference);
      why = 'is not fetched; refer to a file, or to the $id of a schema in --schema-dir';
      return undefined;
    });
    if (found) return found.steps.reduce((node, step) => node.get(step), this.roots.get(found.document) as FileNode);
    this.report('ref.unresolved', reference, `"${reference.value}" ${why}`);
    return undefined;
  }

  /** Returns the object at the end of a chain of OpenAPI Reference Objects. */
  follow(start: FileNode): FileNode | undefined {
    const seen = new Set<unknown>();
    let node: FileNode | undefined = start;
    while (node?.get('$ref').exists) {
      if (seen.has(node.value)) {
        this.report('ref.unresolved', start.get('$ref'), 'the references go round in a circle');
        return undefined;
      }
      seen.add(node.value);
      node = this.target(node.get('$ref'));
    }
    return node;
  }

  private open(address: string, from: FileNode): unknown {
    const path = percentDecode(address);
    const file = isAbsolute(path) ? path : join(dirname(from.file), path);
    const root = existsSync(file) ? this.files.read(file) : undefined;
    if (root) this.learnIds(root);
    return root?.value;
  }
}
