-- name: open
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -4096;
PRAGMA temp_store = FILE;
-- `source` and `local` are encoded entries; `local` is empty where there is none.
CREATE TABLE IF NOT EXISTS entries (
    path BLOB PRIMARY KEY,
    source BLOB NOT NULL,
    local BLOB NOT NULL,
    source_ino INTEGER NOT NULL,
    local_ino INTEGER NOT NULL,
    xattrs_hash INTEGER NOT NULL
) WITHOUT ROWID;
BEGIN;
-- name: commit
COMMIT;
BEGIN;
-- name: roll_back
ROLLBACK;
-- name: begin
BEGIN;
-- name: get
SELECT source, local, xattrs_hash FROM entries WHERE path = ?;
-- name: put
INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?);
-- name: all_parents_first
SELECT source FROM entries ORDER BY path;
-- name: drop
DELETE FROM entries WHERE path = ?;

-- name: open_for_write_back
COMMIT;
PRAGMA synchronous = FULL;
PRAGMA temp.cache_size = -2048;
BEGIN;
CREATE INDEX IF NOT EXISTS by_local_ino ON entries (local_ino) WHERE local_ino != 0;
-- The journal: paths beside which a draft or a displaced file may lie.
CREATE TABLE IF NOT EXISTS intents (path BLOB PRIMARY KEY, draft BLOB, local BLOB) WITHOUT ROWID;
-- Shared inodes that were found unchanged, and whose ctime write-back itself may since have moved.
CREATE TABLE IF NOT EXISTS touched (ino INTEGER PRIMARY KEY);
-- Paths whose first shared version may lie beside them until the job ends.
CREATE TABLE IF NOT EXISTS parked (path BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS watches (
    dir INTEGER PRIMARY KEY, watch INTEGER, path BLOB, since INTEGER);
CREATE INDEX IF NOT EXISTS by_watch ON watches (watch);
CREATE TABLE IF NOT EXISTS closes (
    dir INTEGER, name BLOB, at INTEGER, PRIMARY KEY (dir, name)) WITHOUT ROWID;
CREATE TEMP TABLE changes (
    dir INTEGER, name BLOB, mtime INTEGER, ctime INTEGER, entry BLOB, ino INTEGER);
CREATE INDEX temp.by_changed_ino ON changes (ino);
CREATE TEMP TABLE missed (path BLOB PRIMARY KEY, pass INTEGER) WITHOUT ROWID;
-- name: all_children_first
SELECT source, local FROM entries WHERE path != x'' ORDER BY path DESC;
-- name: paths_of_local_inode
SELECT path FROM entries WHERE local_ino = ?1 AND local_ino != 0 AND path != ?2 LIMIT 4;
-- name: any_between
SELECT 1 FROM entries WHERE path > ? AND path < ? LIMIT 1;
-- name: intend
INSERT OR REPLACE INTO intents VALUES (?, ?, ?);
-- name: intents
SELECT path FROM intents;
-- name: intent
SELECT draft, local, 0 FROM intents WHERE path = ?;
-- name: forget_intent
DELETE FROM intents WHERE path = ?;
-- name: touch
INSERT OR IGNORE INTO touched VALUES (?);
-- name: is_touched
SELECT 1 FROM touched WHERE ino = ?;
-- name: touched_entries
SELECT source FROM entries
WHERE EXISTS (SELECT 1 FROM touched) AND source_ino IN (SELECT ino FROM touched);
-- name: forget_touched
DELETE FROM touched;
-- name: park
INSERT OR IGNORE INTO parked VALUES (?);
-- name: next_parked
SELECT path FROM parked WHERE path > ? ORDER BY path LIMIT 1;
-- name: forget_parked
DELETE FROM parked;
-- name: must_outlive_job
-- An overlay may still hold it; or the job has renamed it, and the new name has not arrived.
SELECT 1 FROM entries AS gone WHERE path = ? AND (local = x'' OR (
    EXISTS (SELECT 1 FROM changes WHERE ino = gone.local_ino) AND NOT EXISTS (
        SELECT 1 FROM entries
        WHERE local_ino = gone.local_ino AND local_ino != 0 AND path != gone.path)));
-- name: miss
INSERT OR REPLACE INTO missed VALUES (?, ?);
-- name: missed_last_pass
SELECT 1 FROM missed WHERE path = ? AND pass = ? - 1;
-- name: forget_old_misses
DELETE FROM missed WHERE pass < ?;
-- name: forget_watches
UPDATE watches SET watch = NULL;
-- name: watch
INSERT INTO watches VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (dir) DO UPDATE
SET since = CASE WHEN watch != ?2 THEN ?4 ELSE since END, watch = ?2, path = ?3;
-- name: watched_path
SELECT path FROM watches WHERE watch = ?;
-- name: closed
INSERT OR REPLACE INTO closes SELECT dir, ?2, ?3 FROM watches WHERE watch = ?1;
-- name: unlinked
DELETE FROM closes WHERE dir = (SELECT dir FROM watches WHERE watch = ?) AND name = ?;
-- name: forget_changes
DELETE FROM changes;
-- name: change
INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?);
-- name: changes_in_order
-- A file with no event was closed before its directory was watched, or the event was lost.
SELECT entry,
       CASE WHEN at IS NULL THEN max(ctime, coalesce(since, 0))
            ELSE max(at, min(mtime, ctime)) END AS closed
FROM changes LEFT JOIN closes USING (dir, name) LEFT JOIN watches USING (dir)
WHERE closed <= ? ORDER BY closed, ctime;
-- name: bytes_held
SELECT local FROM entries WHERE local != x'';
