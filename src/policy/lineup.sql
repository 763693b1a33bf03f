-- name: open
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16384;
BEGIN;
CREATE TABLE queue (rank INTEGER, path BLOB, candidate BLOB, PRIMARY KEY (rank, path, candidate))
WITHOUT ROWID;
CREATE TABLE known (key BLOB PRIMARY KEY) WITHOUT ROWID;
-- name: add
INSERT OR IGNORE INTO queue VALUES (?, ?, ?);
-- name: first
SELECT path, candidate FROM queue ORDER BY rank, path LIMIT 1;
-- name: drop
DELETE FROM queue WHERE rank = ? AND path = ? AND candidate = ?;
-- name: clear
DELETE FROM queue;
-- name: know
INSERT OR IGNORE INTO known VALUES (?);
