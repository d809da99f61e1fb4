import type { Caller } from './answer.js';
import { Halt } from './check.js';
import type { Probe } from './probe.js';

/** Halts where every check would fail for one reason that is no breach of the contract. */
export async function makeContact(probe: Probe): Promise<void> {
  await tryCredentials(probe, 'owner', 'the credentials');
  if (probe.options.otherHeaders) await tryCredentials(probe, 'other', "the second principal's credentials");
}

async function tryCredentials(probe: Probe, as: Caller, whose: string): Promise<void> {
  // With a key, since a server may let a request without one through whoever sends it.
  const { status, summary } = await probe.post('/process', { as });
  if (status === 401 || status === 403) throw new Halt(`The server refused ${whose} (${summary}).`);
  if (status === 404 || status === 405) {
    throw new Halt(
      `There is no POST /process at this URL (${status}). It must end in the base path, such as /api/etl.`,
    );
  }
  if (status >= 300 && status < 400) {
    throw new Halt(`The server redirects (${status}), and the audit follows no redirect. Check the URL and ${whose}.`);
  }
  if ([429, 502, 503, 504].includes(status)) throw new Halt(`The server is unavailable (${summary}).`);
}
