import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { type Document, isPair, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { pointerTo } from '../../problems/problem.js';
import type { Report } from '../rules.js';
import { FileNode } from './file-node.js';

// The parser allows 100 aliases by default, and a large API uses one shared response more often than that.
const MAX_ALIAS_COUNT = 100_000;

/** Reads each file once, and reports those that it cannot. */
export class Files {
  private readonly roots = new Map<string, FileNode | undefined>();

  constructor(private readonly report: Report) {}

  get count(): number {
    return this.roots.size;
  }

  read(file: string): FileNode | undefined {
    const path = resolve(file);
    if (!this.roots.has(path)) this.roots.set(path, this.parse(file));
    return this.roots.get(path);
  }

  /** Reads the JSON and YAML files at any depth of a folder, except hidden ones. */
  readFolder(folder: string): FileNode[] {
    const names = readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((name) => /\.(json|ya?ml)$/i.test(name) && !/(^|[\\/])\./.test(name))
      .sort();
    if (names.length === 0) {
      this.report('folder.empty', { file: folder, line: 1, place: '' }, 'has no .json, .yaml or .yml file to check');
    }
    return names.flatMap((name) => this.read(join(folder, name)) ?? []);
  }

  private parse(file: string): FileNode | undefined {
    const lines = new LineCounter();
    const isJson = /\.json$/i.test(file);
    let line = 1;
    try {
      const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
      const options = { lineCounter: lines, merge: true, uniqueKeys: false, prettyErrors: false };
      const document = parseDocument(text, { ...options, logLevel: 'error' });
      // YAML would pass a .json file with a comment or a trailing comma, which its other readers refuse.
      const json: unknown = isJson ? JSON.parse(text) : undefined;
      const [error] = document.errors;
      if (error) {
        line = lines.linePos(error.pos[0]).line;
        throw error.code === 'MULTIPLE_DOCS' ? new Error('it holds more than one document') : error;
      }
      this.reportRepeatedKeys(file, document, lines);
      const value = isJson ? json : document.toJS({ maxAliasCount: MAX_ALIAS_COUNT });
      return new FileNode({ file, document, lines }, value);
    } catch (error) {
      const { message } = error as Error;
      const offset = /at position (\d+)/.exec(message)?.[1];
      if (offset) line = lines.linePos(Number(offset)).line;
      this.report(
        'file.unreadable',
        { file, line, place: '' },
        `cannot be read as ${isJson ? 'JSON' : 'YAML'} in UTF-8: ${message}`,
      );
      return undefined;
    }
  }

  private reportRepeatedKeys(file: string, document: Document, lines: LineCounter): void {
    visit(document, {
      Map: (_, map, ancestors) => {
        const firstLines = new Map<string, number>();
        for (const { key } of map.items) {
          // A merge key's value is a symbol. 404 and "404" are one key once parsed.
          if (!isScalar(key) || typeof key.value === 'symbol') continue;
          const name = String(key.value);
          const { line } = lines.linePos(key.range?.[0] ?? 0);
          if (firstLines.has(name)) {
            const place = pointerTo(...stepsAlong([...ancestors, map]), name);
            this.report('file.repeated-key', { file, line, place }, `hides "${name}" of line ${firstLines.get(name)}`);
          } else {
            firstLines.set(name, line);
          }
        }
      },
    });
  }
}

function stepsAlong(nodes: readonly unknown[]): (string | number)[] {
  return nodes.flatMap<string | number>((node, index) => {
    if (isPair(node)) return String(isScalar(node.key) ? node.key.value : node.key);
    return isSeq(node) ? node.items.indexOf(nodes[index + 1]) : [];
  });
}
