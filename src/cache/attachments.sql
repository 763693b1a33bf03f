-- name: open
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = FULL;
PRAGMA cache_size = -4096;
-- The columns are those of struct attachment. `pass` tells the staging that last saw the file.
CREATE TABLE IF NOT EXISTS files (
    sequence INTEGER NOT NULL,
    object INTEGER NOT NULL,
    path BLOB NOT NULL,
    bytes INTEGER NOT NULL,
    home_id INTEGER NOT NULL,
    is_lent INTEGER NOT NULL,
    pass INTEGER NOT NULL,
    PRIMARY KEY (sequence, object)
) WITHOUT ROWID;
BEGIN;
-- name: commit
COMMIT;
BEGIN;
-- name: put
INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?);
-- name: has
SELECT 1 FROM files WHERE sequence = ? AND object = ?;
-- name: drop
DELETE FROM files WHERE sequence = ? AND object = ?;
-- name: drop_others
DELETE FROM files WHERE pass != ?;
-- name: next
SELECT sequence, object, path, bytes, home_id, is_lent FROM files
WHERE (sequence, object) > (?1, ?2) AND pass != ?3 ORDER BY sequence, object LIMIT ?4;
-- name: bytes
SELECT coalesce(sum(bytes), 0) FROM files;
