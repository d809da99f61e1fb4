/** Where a record starts in its file. */
export interface Position {
  /** From 0. */
  readonly index: number;
  /** From 1. */
  readonly line: number;
}

/** The load cannot go on as it is, and no request of it is left in doubt. */
export class LoadStop extends Error {
  override readonly name: string = 'LoadStop';
}

export const describe = ({ index, line }: Position): string => `line ${line} (index ${index})`;

export const stopAt = (position: Position, reason: string, cause?: unknown): LoadStop =>
  new LoadStop(`${describe(position)}: ${reason}`, { cause });
