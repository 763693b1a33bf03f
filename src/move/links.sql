-- name: open
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -4096;
CREATE TABLE first (dev INTEGER, ino INTEGER, path BLOB, PRIMARY KEY (dev, ino)) WITHOUT ROWID;
BEGIN;
-- name: claim
INSERT OR IGNORE INTO first VALUES (?, ?, ?);
-- name: find
SELECT path FROM first WHERE dev = ? AND ino = ?;
