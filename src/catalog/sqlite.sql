-- The catalog's schema, version 1, and the statements that every back end has.
-- Numbers are 64 bits wide; unsigned ones are stored by their bits. Names are bytes.

-- name: open
PRAGMA cache_size = -32768;
-- name: tables
SELECT name FROM sqlite_master WHERE type = 'table';
-- name: open_to_read
PRAGMA cache_size = -16384;
BEGIN;
-- name: open_to_write
PRAGMA secure_delete = OFF;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 16384;
PRAGMA journal_size_limit = 134217728;

-- name: schema
BEGIN;
CREATE TABLE facts (name BLOB PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

-- An entry with no names was deleted. It is kept, and counted nowhere, while it has departures.
-- `digest` lets a scan pass over what has not changed; one that is wrong only costs time.
-- `target` is a symlink's. For other entries it holds their traits (fs/lustre/layout_traits.h).
CREATE TABLE entries (
    key INTEGER PRIMARY KEY,
    id_high INTEGER, id_low INTEGER, names INTEGER,
    mode INTEGER, uid INTEGER, gid INTEGER, state INTEGER, size INTEGER, nlink INTEGER,
    atime INTEGER, mtime INTEGER, ctime INTEGER,
    atime_ns INTEGER, mtime_ns INTEGER, ctime_ns INTEGER,
    blocks INTEGER, ino INTEGER, rdev INTEGER, first_seen INTEGER,
    flags INTEGER, archive_id INTEGER, archived_at INTEGER, version BLOB, target BLOB,
    digest INTEGER
);
CREATE UNIQUE INDEX entries_by_id ON entries (id_high, id_low);
CREATE INDEX large_entries ON entries (size) WHERE size >= 1048576;

-- The root has parent 0 and an empty name. Parent -1 holds what a scan has missed but may yet
-- find elsewhere; there the name is 16 hexadecimal digits of the key, then the last path.
CREATE TABLE names (
    parent INTEGER, name BLOB, entry INTEGER NOT NULL, PRIMARY KEY (parent, name)
) WITHOUT ROWID;
CREATE INDEX names_by_entry ON names (entry);

-- The first four sums cover all that is below a directory, and the last two its own names.
-- Files with several links are counted in `linked`, and left out of `size` and `blocks`.
CREATE TABLE directories (
    key INTEGER PRIMARY KEY,
    names INTEGER, size INTEGER, blocks INTEGER, linked INTEGER,
    children INTEGER, child_size INTEGER
);

-- Sums of entries by owner. Size class N holds sizes of N bits.
CREATE TABLE owners (
    uid INTEGER, gid INTEGER, type INTEGER, state INTEGER, size_class INTEGER,
    entries INTEGER, size INTEGER, blocks INTEGER,
    PRIMARY KEY (uid, gid, type, state, size_class)
) WITHOUT ROWID;

-- Sums of regular files by the day, since 1970, of their mtime (clock 0) and atime (clock 1).
CREATE TABLE ages (
    clock INTEGER, day INTEGER, entries INTEGER, size INTEGER, blocks INTEGER,
    PRIMARY KEY (clock, day)
) WITHOUT ROWID;

CREATE TABLE departures (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    entry INTEGER, time INTEGER, parent_high INTEGER, parent_low INTEGER, path BLOB
);
CREATE INDEX departures_by_entry ON departures (entry);
COMMIT;

-- name: additions
-- What a catalog of this version may lack, and a program that does not know it may ignore.
-- Directories whose names the catalog may not have, and since when in nanoseconds since 1970.
CREATE TABLE IF NOT EXISTS unlisted (key INTEGER PRIMARY KEY, since INTEGER);
CREATE INDEX IF NOT EXISTS departures_by_path ON departures (path);

-- name: begin
BEGIN IMMEDIATE;
-- name: commit
COMMIT;
-- name: roll_back
ROLLBACK;

-- name: fact
SELECT value FROM facts WHERE name = ?;
-- name: set_fact
INSERT OR REPLACE INTO facts VALUES (?, ?);

-- name: last_key
SELECT coalesce(max(key), 0) FROM entries;
-- name: entry
SELECT *, 0, x'' FROM entries WHERE key = ?;
-- name: entry_by_id
SELECT *, 0, x'' FROM entries WHERE id_high = ? AND id_low = ?;
-- name: add_entries
-- The sets' keys follow one another.
INSERT OR IGNORE INTO entries
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);
-- name: change_entry
UPDATE entries
SET (names, mode, uid, gid, state, size, nlink, atime, mtime, ctime, atime_ns, mtime_ns, ctime_ns,
     blocks, ino, rdev, first_seen, flags, archive_id, archived_at, version, target, digest)
  = (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16,
     ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24, ?25, ?26)
WHERE key = ?1;
-- name: change_id
UPDATE entries SET (id_high, id_low) = (?2, ?3) WHERE key = ?1;
-- name: drop_nameless_entry
DELETE FROM entries
WHERE key = ?1 AND names = 0 AND NOT EXISTS (SELECT 1 FROM departures WHERE entry = ?1);

-- name: child
SELECT e.*, parent, name FROM names CROSS JOIN entries e ON key = entry
WHERE parent = ? AND name = ?;
-- name: children
SELECT e.*, parent, name FROM names CROSS JOIN entries e ON key = entry
WHERE parent = ? AND name > ? ORDER BY name LIMIT ?;
-- name: directories_and_links
SELECT e.*, parent, name FROM names CROSS JOIN entries e ON key = entry
WHERE parent = ? AND name > ? AND (mode & 61440 = 16384 OR nlink > 1) ORDER BY name LIMIT ?;
-- name: digests
SELECT name, key, digest FROM names CROSS JOIN entries ON key = entry
WHERE parent = ? ORDER BY name;
-- name: digests_of_names
SELECT key, digest FROM names CROSS JOIN entries ON key = entry WHERE parent = ? AND name = ?;
-- name: count_children
SELECT count(*) FROM (SELECT 1 FROM names WHERE parent = ? LIMIT ?);
-- name: names_of
SELECT e.*, parent, name FROM names CROSS JOIN entries e ON key = entry
WHERE entry = ? AND (parent, name) > (?, ?) ORDER BY parent, name LIMIT ?;
-- name: places_of
SELECT parent, name FROM names WHERE entry = ?;
-- name: add_names
INSERT INTO names VALUES (?, ?, ?);
-- name: drop_name
DELETE FROM names WHERE parent = ? AND name = ?;

-- name: search
SELECT e.*, parent, name FROM entries e NOT INDEXED CROSS JOIN names ON key = entry
WHERE uid BETWEEN ?1 AND ?2 AND size BETWEEN ?9 AND ?10 AND mtime BETWEEN ?15 AND ?16
  AND atime BETWEEN ?13 AND ?14 AND state BETWEEN ?5 AND ?6 AND mode & 61440 BETWEEN ?11 AND ?12
  AND gid BETWEEN ?3 AND ?4 AND nlink BETWEEN ?7 AND ?8 AND ctime BETWEEN ?17 AND ?18
LIMIT ?20;
-- name: search_names
SELECT e.*, parent, name FROM names CROSS JOIN entries e ON key = entry
WHERE instr(name, ?19) > 0
  AND uid BETWEEN ?1 AND ?2 AND size BETWEEN ?9 AND ?10 AND mtime BETWEEN ?15 AND ?16
  AND atime BETWEEN ?13 AND ?14 AND state BETWEEN ?5 AND ?6 AND mode & 61440 BETWEEN ?11 AND ?12
  AND gid BETWEEN ?3 AND ?4 AND nlink BETWEEN ?7 AND ?8 AND ctime BETWEEN ?17 AND ?18
LIMIT ?20;
-- name: find_atime_index
SELECT 1 FROM sqlite_master WHERE name = 'entries_by_atime';
-- name: add_atime_index
CREATE INDEX IF NOT EXISTS entries_by_atime ON entries (state, atime);
-- name: nth_atime
SELECT atime FROM entries INDEXED BY entries_by_atime
WHERE state = ? AND atime >= ? AND atime < ? ORDER BY atime LIMIT 1 OFFSET ?;
-- name: search_by_atime
SELECT e.*, parent, name FROM entries e INDEXED BY entries_by_atime CROSS JOIN names ON key = entry
WHERE state = ?5 AND atime BETWEEN ?13 AND ?14
  AND uid BETWEEN ?1 AND ?2 AND size BETWEEN ?9 AND ?10 AND mtime BETWEEN ?15 AND ?16
  AND mode & 61440 BETWEEN ?11 AND ?12 AND gid BETWEEN ?3 AND ?4 AND nlink BETWEEN ?7 AND ?8
  AND ctime BETWEEN ?17 AND ?18 AND (?19 = x'' OR instr(name, ?19) > 0)
LIMIT ?20;
-- name: large_files
SELECT *, 0, x'' FROM entries INDEXED BY large_entries
WHERE size >= 1048576 AND mode & 61440 = 32768 AND names > 0 ORDER BY size DESC LIMIT ?;
-- name: small_files
SELECT *, 0, x'' FROM entries WHERE key IN (
    SELECT key FROM entries WHERE size < 1048576 AND mode & 61440 = 32768 AND names > 0
    ORDER BY size DESC LIMIT ?
) ORDER BY size DESC;
-- name: fullest_directories
SELECT e.*, 0, x'' FROM (SELECT key, children FROM directories ORDER BY 2 DESC LIMIT ?) d
CROSS JOIN entries e USING (key) ORDER BY children DESC;
-- name: largest_directories
SELECT e.*, 0, x'' FROM (SELECT key, child_size FROM directories ORDER BY 2 DESC LIMIT ?) d
CROSS JOIN entries e USING (key) ORDER BY child_size DESC;

-- name: directory
SELECT names, size, blocks, linked, children, child_size FROM directories WHERE key = ?;
-- name: set_directory
INSERT OR REPLACE INTO directories VALUES (?, ?, ?, ?, ?, ?, ?);
-- name: drop_directory
DELETE FROM directories WHERE key = ?;

-- name: unlisted
SELECT e.*, 0, x'' FROM unlisted u CROSS JOIN directories USING (key) CROSS JOIN entries e USING (key)
WHERE u.key > ? ORDER BY u.key LIMIT ?;
-- name: add_unlisted
INSERT OR REPLACE INTO unlisted VALUES (?, ?);
-- name: doubt_all
INSERT OR IGNORE INTO unlisted SELECT key, 0 FROM directories;
-- name: drop_unlisted
DELETE FROM unlisted WHERE key = ? AND since NOT BETWEEN ? AND ?;

-- name: owners
SELECT * FROM owners;
-- name: owner
SELECT entries, size, blocks FROM owners
WHERE uid = ? AND gid = ? AND type = ? AND state = ? AND size_class = ?;
-- name: set_owner
INSERT OR REPLACE INTO owners VALUES (?, ?, ?, ?, ?, ?, ?, ?);
-- name: drop_owner
DELETE FROM owners WHERE uid = ? AND gid = ? AND type = ? AND state = ? AND size_class = ?;

-- name: ages
SELECT * FROM ages;
-- name: age
SELECT entries, size, blocks FROM ages WHERE clock = ? AND day = ?;
-- name: set_age
INSERT OR REPLACE INTO ages VALUES (?, ?, ?, ?, ?);
-- name: drop_age
DELETE FROM ages WHERE clock = ? AND day = ?;

-- name: departures
SELECT e.*, serial, path, time, parent_high, parent_low
FROM departures CROSS JOIN entries e ON key = entry WHERE serial > ? ORDER BY serial LIMIT ?;
-- name: departures_until
SELECT serial, entry FROM departures WHERE serial > ?3 AND serial <= ?1 ORDER BY serial LIMIT ?2;
-- name: departures_below
SELECT serial, entry FROM departures INDEXED BY departures_by_path
WHERE path >= ?3 AND path < ?5 AND (path = ?3 OR path >= ?4) AND serial <= ?1 LIMIT ?2;
-- name: add_departure
INSERT INTO departures (entry, time, parent_high, parent_low, path) VALUES (?, ?, ?, ?, ?);
-- name: drop_departure
DELETE FROM departures WHERE serial = ?;

-- name: unrecorded
SELECT *, 0, x'' FROM entries
WHERE key > ? AND names > 0
  AND CASE mode & 61440 WHEN 16384 THEN state <> 1 OR flags & 1 ELSE state IN (1, 3) AND flags & 1 END
ORDER BY key LIMIT ?;
