// What `load` prints at its end: what has become of the records, and what to run next.
import type { EtlLoadError } from '../../client/load/error.js';
import { addCommit, type LoadProgress, noProgress } from '../../client/load/progress.js';
import type { JobWithReceipt } from '../../client/responses.js';
import type { FileLoad } from '../../loader/file-load.js';
import type { Flags } from './flags.js';

const DRY_RUN =
  'Nothing was stored. Each batch was judged against the table as it stands, without the batches before it.';
const TOO_MANY_REJECTS =
  'To resume, raise --max-rejects. Rejections are final for this label, so if you mend their cause, give a new --label.';
const NO_ROOM =
  "The parts that it has sent count toward the server's maxLoadBytes for 24 hours. When there is room, run it again " +
  'under the same --label, so that they count only once.';
const AGAIN = 'To store them again, give a new --label.';

/** `error` is there if the server or the network has stopped the load. */
export function summarise({ total, progress }: FileLoad, flags: Flags, error: EtlLoadError | undefined): string[] {
  if (total === undefined) return ['Nothing was sent.'];
  if (total === 0 && !flags.snapshot) return ['The file has no records. Nothing was sent.'];
  const records = `${total} ${total === 1 ? 'record' : 'records'}`;
  if (flags.atomic) return [`${records}: ${atomicOutcome(progress, total, flags, error)}`];

  const { accepted, alreadyStored, rejectedCount } = progress;
  const left = total - progress.total;
  const rest = [rejectedCount > 0 && `${rejectedCount} rejected`, left > 0 && `${left} left`];
  if (flags.dryRun && left === total) return ['No record was judged, and nothing was stored.'];
  if (flags.dryRun) return [`Dry run of ${records}: ${list(countsOf(progress, 'accepted'), ...rest)}.`, DRY_RUN];

  const summary = `${records}: ${list(countsOf(progress), `${alreadyStored} already stored`, ...rest)}.`;
  if (rejectedCount > (flags.maxRejects ?? Infinity)) return [`${summary} ${TOO_MANY_REJECTS}`];
  if (left > 0) return [`${summary} Mend the cause and run again to resume.`];
  return [accepted === 0 && alreadyStored > 0 ? `${summary} ${AGAIN}` : summary];
}

const list = (...items: (string | false)[]): string => items.filter(Boolean).join(', ');

/** `word` is for the accepted records that no receipt divides up. */
function countsOf({ accepted, inserted, updated, unchanged, deleted, missing }: LoadProgress, word = 'stored'): string {
  const stored = accepted - inserted - updated - unchanged - (deleted ?? 0);
  return list(
    stored < accepted && `${inserted} inserted, ${updated} updated, ${unchanged} unchanged`,
    deleted !== undefined && `${deleted} deleted`,
    (stored > 0 || accepted === 0) && `${stored} ${word}`,
    missing !== undefined && `${missing} missing`,
  );
}

function atomicOutcome(progress: LoadProgress, total: number, flags: Flags, error: EtlLoadError | undefined): string {
  const { job, uploaded = 0 } = progress;
  const newLabel = `--label ${quoted(nextLabel(flags.label ?? ''))}`;
  if (job?.jobStatus === 'FAILED' || job?.jobStatus === 'CANCELLED') {
    return `nothing has changed. ${remedyFor(job, newLabel)} run again with ${newLabel}`;
  }
  if (error?.errorCode === 'etl_job_submission_key_reused')
    return `this run stored nothing. If the earlier load failed or had other records, run again with ${newLabel}`;
  // A submission that got no answer may still have made a job.
  const mayGoOn = error && (job || (uploaded === total && error.action !== 'fix' && error.action !== 'never'));
  if (mayGoOn) return 'the load may have been submitted. Run the same command again to learn how it ends.';
  if (error?.errorCode === 'etl_load_too_large') return `this run stored nothing. ${NO_ROOM}`;
  if (!job) return 'this run stored nothing. Mend the cause, and run the same command again.';

  const { result = {} } = job;
  if (result.superseded === true) return 'none was stored, because a newer snapshot has taken the place of this one.';
  if (progress.accepted > 0 || progress.missing !== undefined) return `${countsOf(progress)}.`;
  const earlier = countsOf(addCommit(noProgress, total, { rejected: [], replayed: false, result }, flags.snapshot));
  return `${total} already stored. The earlier run counted ${earlier}. ${AGAIN}`;
}

/** Gives the words that lead up to "run again with" a new label. */
function remedyFor({ missing, errors = [], failureCode }: Partial<JobWithReceipt>, newLabel: string): string {
  if (!failureCode) return 'To load the file after all,';
  if (missing !== undefined) {
    return `If the file is complete, run again with --max-missing ${missing} ${newLabel}. If it is not, export it again, and`;
  }
  if (errors[0]?.rule === 'missing_row_in_use')
    return 'Put that row back into the file, or remove what depends on it, and';
  if (errors.length > 0 || failureCode === 'etl_invalid_record') {
    return 'Mend the bad records, which a run with --dry-run alone helps to find, and';
  }
  return "Have the server's operator look at the job. If they requeue it, run the same command again to wait for it. If not,";
}

/** Gives `a-try2` for `a`, and `a-try3` for that. */
const nextLabel = (label: string): string =>
  label.replace(/(?:-try(\d+))?$/, (_, count = 1) => `-try${Number(count) + 1}`);

/** Quotes a text for the shell, where it needs that. */
const quoted = (text: string): string => (/^[\w.:/@+=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
