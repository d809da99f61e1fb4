import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Opens a file and removes its name at once, so that it goes away with the process, however that ends. */
export async function openTemporaryFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `etl-contract-${randomUUID()}`);
  const file = await open(path, 'wx+', 0o600);
  await unlink(path);
  return file;
}
