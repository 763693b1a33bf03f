-- The manager's queue. Text is bound as bytes, so x'' is the empty one. A request's key is its
-- path, cut short and ended with a digest if that is long; only then has it a long_path.
-- name: open
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA cache_size = -32768;
PRAGMA wal_autocheckpoint = 4096;
PRAGMA journal_size_limit = 67108864;
BEGIN;
CREATE TABLE IF NOT EXISTS ticket (id INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE IF NOT EXISTS ticket_paths (id INTEGER PRIMARY KEY, paths BLOB);
CREATE TABLE IF NOT EXISTS request (key BLOB, ticket INTEGER, lane INTEGER, place BLOB,
    long_path BLOB, file BLOB, size INTEGER, hint BLOB, since INTEGER, tries INTEGER,
    merged INTEGER, PRIMARY KEY (key, ticket)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS request_in_lane ON request (ticket, lane, place, key);
CREATE TABLE IF NOT EXISTS failure (ticket INTEGER, number INTEGER, path BLOB, code INTEGER,
    error BLOB, PRIMARY KEY (ticket, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS lease (id BLOB PRIMARY KEY, mover BLOB, requests BLOB);
CREATE TABLE IF NOT EXISTS drained (mover BLOB PRIMARY KEY);
COMMIT;
-- name: begin
BEGIN IMMEDIATE;
-- name: commit
COMMIT;
-- name: roll_back
ROLLBACK;

-- name: tickets
SELECT record FROM ticket ORDER BY id;
-- name: put_ticket
REPLACE INTO ticket VALUES (?, ?);
-- name: drop_ticket
DELETE FROM ticket WHERE id = ?;
-- name: put_paths
REPLACE INTO ticket_paths VALUES (?, ?);
-- name: paths
SELECT paths FROM ticket_paths WHERE id = ?;
-- name: drop_paths
DELETE FROM ticket_paths WHERE id = ?;

-- name: add_request
INSERT OR IGNORE INTO request VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);
-- name: drop_request
DELETE FROM request WHERE key = ? AND ticket = ?;
-- name: request
SELECT * FROM request WHERE key = ? AND ticket = ?;
-- name: twins
SELECT * FROM request WHERE key = ? AND ticket <> ? AND file = ?;
-- name: count_try
UPDATE request SET tries = tries + 1 WHERE key = ? AND ticket = ?;
-- name: next_in_lane
SELECT * FROM request INDEXED BY request_in_lane
WHERE ticket = ?1 AND lane = ?2 AND (place, key) >= (?3, ?4) ORDER BY place, key LIMIT ?5;
-- name: next_in_ticket
SELECT * FROM request INDEXED BY request_in_lane
WHERE ticket = ?1 AND (lane, place, key) >= (?2, ?3, ?4) ORDER BY lane, place, key LIMIT ?5;

-- name: add_failure
REPLACE INTO failure VALUES (?, ?, ?, ?, ?);
-- name: failures
SELECT path, code, error FROM failure WHERE ticket = ? AND number >= ? ORDER BY number LIMIT ?;
-- name: drop_failures
DELETE FROM failure WHERE ticket = ?;

-- name: leases
SELECT id, mover FROM lease;
-- name: lease
SELECT requests FROM lease WHERE id = ?;
-- name: add_lease
INSERT INTO lease VALUES (?, ?, ?);
-- name: drop_lease
DELETE FROM lease WHERE id = ?;

-- name: drained
SELECT mover FROM drained;
-- name: drain
REPLACE INTO drained VALUES (?);
-- name: resume
DELETE FROM drained WHERE mover = ?;
