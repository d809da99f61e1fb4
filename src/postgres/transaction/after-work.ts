// A target may change the settings of its transaction, as with SET LOCAL ROLE for row-level security. The store's own
// statements after the target's work need the settings that the transaction began with.
import type { Statement, TextRow } from '../driver/driver.js';
import { literal } from '../identifier.js';

/** The first two columns of a statement that comes before a target's work. `restoreSettings` takes that row. */
export const OWN_ROLE = `session_user::text, current_setting('role')`;

/** A transaction that was made read-only becomes writable again only when a savepoint from before then is released. */
export const SAVEPOINT: Statement = { text: 'SAVEPOINT etl_work', isHot: true };
export const RELEASE: Statement = { text: 'RELEASE etl_work', isHot: true };

/** `limit_time` gives its three timeouts one value, so this one shows what the other two were. */
const OWN_LIMIT = `current_setting('idle_in_transaction_session_timeout')`;

/**
 * Takes back the store's role, encoding and timeouts if the target has changed any of them. Deferred
 * triggers then run first, so that they see the settings as the target left them. This is a DO block because the target's
 * role may not be allowed to call the store's functions, and a bare SET would pin the session in RDS Proxy.
 */
export function restoreSettings(ownRole: TextRow): Statement {
  const [user, role] = ownRole.slice(0, 2).map((name) => literal(name as string));
  const block = `BEGIN
    IF session_user <> ${user} OR current_setting('role') <> ${role} OR pg_client_encoding() <> 'UTF8'
      OR current_setting('statement_timeout') <> ${OWN_LIMIT} OR current_setting('lock_timeout') <> ${OWN_LIMIT}
    THEN
      SET CONSTRAINTS ALL IMMEDIATE;
      IF session_user <> ${user} THEN SET LOCAL session_authorization = ${user}; END IF;
      SET LOCAL role = ${role};
      SET LOCAL client_encoding = 'UTF8';
      PERFORM set_config('statement_timeout', ${OWN_LIMIT}, true), set_config('lock_timeout', ${OWN_LIMIT}, true);
    END IF;
  END`;
  return { text: `DO ${literal(block)}`, isHot: true };
}
