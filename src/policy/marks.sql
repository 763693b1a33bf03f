-- One policy's memory, version 1. It has a rollback journal, so that a reader makes no files.
-- name: open
PRAGMA synchronous = FULL;
BEGIN;
CREATE TABLE IF NOT EXISTS marks (
    key INTEGER PRIMARY KEY, id_high INTEGER, id_low INTEGER,
    status BLOB, output BLOB, checked INTEGER, succeeded INTEGER, UNIQUE (id_high, id_low)
);
CREATE TABLE IF NOT EXISTS numbers (name BLOB PRIMARY KEY, value INTEGER) WITHOUT ROWID;
COMMIT;
BEGIN;
-- name: commit
COMMIT;
BEGIN;
-- name: tables
SELECT 1 FROM sqlite_master WHERE name = 'marks';
-- name: get
SELECT status, output, checked, succeeded FROM marks WHERE id_high = ? AND id_low = ?;
-- name: put
INSERT INTO marks VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)
ON CONFLICT (id_high, id_low) DO UPDATE SET status = ?3, output = ?4, checked = ?5, succeeded = ?6;
-- name: next
SELECT key, id_high, id_low FROM marks WHERE key > ? ORDER BY key LIMIT 1;
-- name: drop
DELETE FROM marks WHERE key = ?;
-- name: number
SELECT value FROM numbers WHERE name = ?;
-- name: set_number
REPLACE INTO numbers VALUES (?, ?);
