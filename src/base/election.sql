-- The election of managers, version 1. The statements from "enlist" on run in other schemas too.

-- name: open
-- name: schema
CREATE TABLE lease (
    term bigint NOT NULL, renewals bigint NOT NULL, holder bytea NOT NULL, host bytea NOT NULL
);
INSERT INTO lease VALUES (0, 0, '', '');

-- name: look
SELECT term, renewals, holder, host FROM lease;
-- name: take
UPDATE lease SET term = term + 1, holder = $3, host = $4 WHERE term = $1 AND renewals = $2
RETURNING term;
-- name: renew
-- A renewal that a crash loses does no harm, and a slow disk must not cost the lease.
UPDATE lease SET renewals = renewals + 1 WHERE term = $1
RETURNING set_config('synchronous_commit', 'off', true);
-- name: give_up
UPDATE lease SET holder = '' WHERE term = $1;
-- name: fence
-- Gives a row for each connection of an earlier term that is still there.
SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE locktype = 'advisory' AND classid = 1835625581 AND objsubid = 2 AND objid::bigint < $1
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());

-- name: enlist
SELECT pg_advisory_lock_shared(1835625581, $1::integer);
-- name: is_current
SELECT 1 FROM millrace_election.lease WHERE term = $1;
