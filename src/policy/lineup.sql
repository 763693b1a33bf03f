-- name: open
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16384;
BEGIN;
CREATE TABLE lineup (rank INTEGER, path BLOB, candidate BLOB, PRIMARY KEY (rank, path, candidate))
WITHOUT ROWID;
CREATE TABLE known (key BLOB PRIMARY KEY) WITHOUT ROWID;
-- name: add
INSERT OR IGNORE INTO lineup VALUES (?, ?, ?);
-- name: first
SELECT path, candidate FROM lineup WHERE rank <= ? ORDER BY rank, path LIMIT 1;
-- name: drop
DELETE FROM lineup WHERE rank = ? AND path = ? AND candidate = ?;
-- name: clear
DELETE FROM lineup;
-- name: know
INSERT OR IGNORE INTO known VALUES (?);
