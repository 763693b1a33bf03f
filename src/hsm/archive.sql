-- An archive's index. The first five tables are the sum of its manifests' records, column for
-- column. Text is bound as bytes, so x'' is the empty one.
-- name: open
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -16384;
PRAGMA journal_size_limit = 67108864;
BEGIN;
CREATE TABLE IF NOT EXISTS tree (root BLOB, path BLOB);
CREATE TABLE IF NOT EXISTS pack (key BLOB PRIMARY KEY, size INTEGER, created INTEGER,
    retired INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS version (id BLOB PRIMARY KEY, size INTEGER, checksum BLOB, codec BLOB,
    source BLOB, key BLOB, start INTEGER, data INTEGER, stop INTEGER, wrapping INTEGER,
    part INTEGER, sparse INTEGER, extents BLOB, frames BLOB, damaged INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS node (id INTEGER, since INTEGER, file BLOB, mode INTEGER, uid INTEGER,
    gid INTEGER, nlink INTEGER, rdev INTEGER, size INTEGER, atime INTEGER, atime_ns INTEGER,
    mtime INTEGER, mtime_ns INTEGER, ctime INTEGER, version BLOB, target BLOB, xattrs BLOB,
    PRIMARY KEY (id, since)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS name (parent INTEGER, text BLOB, since INTEGER, until INTEGER,
    node INTEGER, PRIMARY KEY (parent, text, since)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS node_by_file ON node (file);
CREATE INDEX IF NOT EXISTS name_by_node ON name (node);
-- Directories that have lost a name, and whose children may have to lose theirs.
CREATE TABLE IF NOT EXISTS orphan (node INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS position (number INTEGER, seal BLOB, base INTEGER, time INTEGER,
    records INTEGER, lost INTEGER, mirrored INTEGER);
COMMIT;

CREATE TEMP TABLE listed (number INTEGER PRIMARY KEY);
CREATE TEMP TABLE marked (node INTEGER PRIMARY KEY);
CREATE TEMP TABLE wanted (version BLOB, node INTEGER, since INTEGER, work BLOB, path BLOB);
CREATE TEMP TABLE linked (node INTEGER, since INTEGER, taken INTEGER, work BLOB, path BLOB);
CREATE TEMP TABLE present (key BLOB PRIMARY KEY, size INTEGER) WITHOUT ROWID;
CREATE TEMP TABLE chosen (key BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TEMP TABLE harmed (version BLOB PRIMARY KEY, why BLOB) WITHOUT ROWID;
CREATE TEMP TABLE unchecked (version BLOB PRIMARY KEY, why BLOB) WITHOUT ROWID;
CREATE TEMP TABLE released (version BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TEMP TABLE fetched (key BLOB PRIMARY KEY, checksum BLOB) WITHOUT ROWID;
CREATE TEMP TABLE copy_of (file BLOB PRIMARY KEY, key BLOB, mtime INTEGER) WITHOUT ROWID;
CREATE TEMP TABLE shown (path BLOB PRIMARY KEY, state INTEGER, archive INTEGER, time INTEGER,
    version BLOB, checksum BLOB, source BLOB, key BLOB) WITHOUT ROWID;
-- name: begin
BEGIN;
-- name: commit
COMMIT;
BEGIN;
-- name: end
COMMIT;
-- name: clear
DELETE FROM tree;
DELETE FROM pack;
DELETE FROM version;
DELETE FROM node;
DELETE FROM name;
DELETE FROM orphan;
DELETE FROM position;
-- name: position
SELECT * FROM position;
-- name: set_position
REPLACE INTO position (rowid, number, seal, base, time, records, lost, mirrored)
VALUES (1, ?, ?, ?, ?, ?, ?, ?);
-- name: list_manifest
REPLACE INTO listed VALUES (?);
-- name: listed_before
SELECT coalesce(max(number), 0) FROM listed WHERE number < ?;
-- name: listed_after
SELECT number FROM listed WHERE number > ? ORDER BY number;

-- name: tree
REPLACE INTO tree (rowid, root, path) VALUES (1, ?, ?);
-- name: pack
REPLACE INTO pack VALUES (?, ?, ?, ?);
-- name: version
REPLACE INTO version VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);
-- name: node
REPLACE INTO node VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);
-- name: name
REPLACE INTO name VALUES (?, ?, ?, ?, ?);
-- name: drop-pack
DELETE FROM pack WHERE key = ?;
-- name: drop-version
DELETE FROM version WHERE id = ?;
-- name: drop-node
DELETE FROM node WHERE id = ? AND since = ?;
-- name: drop-name
DELETE FROM name WHERE parent = ? AND text = ? AND since = ?;
-- name: all_trees
SELECT * FROM tree;
-- name: all_packs
SELECT * FROM pack;
-- name: all_versions
SELECT * FROM version;
-- name: all_nodes
SELECT * FROM node;
-- name: all_names
SELECT * FROM name;
-- name: count_rows
SELECT (SELECT count(*) FROM pack) + (SELECT count(*) FROM version) + (SELECT count(*) FROM node)
     + (SELECT count(*) FROM name);

-- name: last_node
SELECT max(1, coalesce((SELECT max(id) FROM node), 0), coalesce((SELECT max(node) FROM name), 0),
           coalesce((SELECT max(parent) FROM name), 0));
-- name: version_by_id
SELECT * FROM version WHERE id = ?;
-- name: node_at
SELECT node.*, version.damaged IS NOT 0 AND node.version <> x'' FROM node
LEFT JOIN version ON version.id = node.version
WHERE node.id = ? AND since <= ? ORDER BY since DESC LIMIT 1;
-- name: node_by_file
SELECT node.*, version.damaged IS NOT 0 AND node.version <> x'' FROM node
LEFT JOIN version ON version.id = node.version
WHERE file = ? AND since = (SELECT max(since) FROM node AS other WHERE other.id = node.id)
ORDER BY node.id DESC LIMIT 1;
-- name: last_name
SELECT * FROM name WHERE parent = ? AND text = ? AND since <= ? ORDER BY since DESC LIMIT 1;
-- name: last_directory_name
SELECT * FROM name WHERE parent = ? AND text = ? AND since <= ?
  AND (SELECT mode & 61440 FROM node WHERE id = name.node) = 16384 ORDER BY since DESC LIMIT 1;
-- name: best_name_of
SELECT * FROM name WHERE node = ? ORDER BY until = 0 DESC, until DESC LIMIT 1;
-- name: live_names_of
SELECT * FROM name WHERE node = ? AND until = 0;
-- name: has_past
-- Whether the node has lost a name, or its file was once another node.
SELECT 1 FROM name WHERE node = ?1 AND until <> 0
UNION ALL SELECT 1 FROM node WHERE file = ?2 AND id <> ?1 LIMIT 1;
-- name: live_names_in
SELECT * FROM name WHERE parent = ? AND until = 0;
-- name: suspect_orphan
INSERT OR IGNORE INTO orphan SELECT id FROM node WHERE id = ? AND mode & 61440 = 16384 LIMIT 1;
-- name: any_orphan
SELECT node, EXISTS (SELECT 1 FROM name WHERE name.node = orphan.node AND until = 0)
FROM orphan LIMIT 1;
-- name: clear_orphan
DELETE FROM orphan WHERE node = ?;
-- name: end_names_in
SELECT parent, text, since, ?2, node FROM name WHERE parent = ?1 AND until = 0;

-- name: mark
INSERT OR IGNORE INTO marked VALUES (?);
-- name: spare
INSERT INTO wanted (node, path) SELECT ?1, ?2 WHERE ?1 IN marked;
-- name: unmark_spared
DELETE FROM marked WHERE node IN (SELECT node FROM wanted);
-- name: spared_paths
SELECT path FROM wanted;
-- name: names_at
SELECT * FROM name WHERE parent = ?1 AND since <= ?2 AND (until = 0 OR until > ?2);
-- name: last_names
-- The last use of each name, unless its file went on under another name.
SELECT * FROM name WHERE parent = ?1 AND since <= ?2
  AND since = (SELECT max(since) FROM name AS same WHERE same.parent = ?1 AND same.text = name.text)
  AND (until = 0 OR NOT EXISTS (SELECT 1 FROM name AS next WHERE next.node = name.node
                                AND next.since >= name.until AND next.since > name.since));
-- name: names_in
SELECT * FROM name WHERE parent = ?;
-- name: names_called
SELECT * FROM name WHERE parent = ? AND text = ?;
-- name: owned_names_called
SELECT * FROM name WHERE parent = ?1 AND text = ?2
  AND (?3 < 0 OR NOT EXISTS (SELECT 1 FROM node WHERE id = name.node AND uid <> ?3));

-- name: want
INSERT INTO wanted VALUES (?, ?, ?, ?, ?);
-- name: want_nothing
DELETE FROM wanted;
DELETE FROM linked;
DELETE FROM marked;
DELETE FROM chosen;
-- name: wanted_files
SELECT version.*, work, path, node.* FROM wanted
JOIN version ON version.id = wanted.version
JOIN node ON node.id = wanted.node AND node.since = wanted.since
ORDER BY source, key, start;
-- name: wanted_but_unknown
SELECT path FROM wanted WHERE version NOT IN (SELECT id FROM version);
-- name: add_link
INSERT INTO linked VALUES (?, ?, ?, ?, ?);
-- name: links
SELECT taken, work, path, node.* FROM linked
JOIN node ON node.id = linked.node AND node.since = linked.since
WHERE linked.node IN (SELECT node FROM linked WHERE NOT taken)
ORDER BY linked.node, version, taken DESC, linked.rowid;

-- name: want_every_version
INSERT INTO wanted (version) SELECT id FROM version;
-- name: want_versions_of
INSERT INTO wanted (version) SELECT DISTINCT version FROM node WHERE id = ? AND version <> x'';
-- name: keep_share_of_versions
DELETE FROM wanted WHERE rowid IN (SELECT rowid FROM wanted ORDER BY random()
    LIMIT (SELECT count(*) * (1000000 - ?) / 1000000 FROM wanted));
-- name: note_present
REPLACE INTO present VALUES (?, ?);
-- name: wanted_packs
SELECT key, pack.size, coalesce(present.size, -1), count(*) OVER ()
FROM pack LEFT JOIN present USING (key) WHERE key IN
    (SELECT key FROM version WHERE source = x'' AND id IN (SELECT version FROM wanted))
ORDER BY random();
-- name: choose
INSERT OR IGNORE INTO chosen VALUES (?);
-- name: choose_only_misfits
DELETE FROM chosen WHERE key NOT IN
    (SELECT key FROM pack JOIN present USING (key) WHERE pack.size <> present.size);
-- name: versions_to_verify
SELECT * FROM version WHERE id IN (SELECT version FROM wanted) AND id NOT IN (SELECT version FROM harmed)
  AND (?1 OR (source = x'' AND key IN chosen)) ORDER BY source, key, start;
-- name: harm
REPLACE INTO harmed VALUES (?, ?);
-- name: harm_past
-- Also a member that is too large to be moved out of a pack of the wrong size.
INSERT OR IGNORE INTO harmed SELECT id, ?4 FROM version
WHERE source = x'' AND key = ?1 AND (stop > ?2 OR stop - start > ?3);
-- name: harm_known
INSERT OR IGNORE INTO harmed SELECT id, ?1 FROM version
WHERE damaged AND id IN (SELECT version FROM wanted) AND key NOT IN chosen;
-- name: count_wanted
SELECT count(DISTINCT version) FROM wanted;
-- name: newly_harmed
SELECT id, size, checksum, codec, source, key, start, data, stop, wrapping, part, sparse, extents,
       frames, 1
FROM version WHERE id IN (SELECT version FROM harmed) AND NOT damaged;
-- name: harmed_nodes
SELECT node.id, why, max(since) = (SELECT max(since) FROM node AS other WHERE other.id = node.id),
       harmed.version
FROM node JOIN harmed ON harmed.version = node.version GROUP BY node.id, harmed.version;
-- name: note_unchecked
REPLACE INTO unchecked VALUES (?, ?);
-- name: unchecked_nodes
SELECT DISTINCT node.id, why FROM node JOIN unchecked USING (version);
-- name: count_harmed
SELECT count(*), coalesce(sum(NOT damaged), 0) FROM harmed JOIN version ON id = harmed.version;

-- name: names_to_drop
SELECT parent, text, since FROM name WHERE node = ?;
-- name: states_to_drop
SELECT id, since FROM node WHERE id = ?;
-- name: expired_names
SELECT parent, text, since FROM name WHERE until BETWEEN 1 AND ?;
-- name: expired_states
SELECT id, since FROM node WHERE EXISTS
    (SELECT 1 FROM node AS next WHERE next.id = node.id AND next.since > node.since AND next.since <= ?);
-- name: mark_nameless
INSERT OR IGNORE INTO marked SELECT id FROM node
WHERE id <> 1 AND NOT EXISTS (SELECT 1 FROM name WHERE name.node = node.id);
-- name: any_marked_data
SELECT 1 FROM node WHERE id IN marked AND version <> x'' LIMIT 1;
-- name: marked_states
SELECT id, since FROM node WHERE id IN marked;
-- name: unused_versions
SELECT id FROM version WHERE id NOT IN (SELECT version FROM node) AND id NOT IN released;
-- name: count_versions
SELECT count(*) FROM version;
-- name: sparse_packs
SELECT pack.key, pack.size FROM pack
JOIN (SELECT key, sum(stop - start) AS used, min(damaged) AS hopeless
      FROM version WHERE source = x'' GROUP BY key) AS use ON use.key = pack.key
WHERE used * 2 < pack.size - 1024 AND NOT hopeless ORDER BY used * 1.0 / pack.size;
-- name: chosen_versions
SELECT * FROM version WHERE source = x'' AND key IN chosen AND NOT damaged ORDER BY key, start;
-- name: empty_packs
SELECT key, size, created, ? FROM pack
WHERE retired = 0 AND key NOT IN (SELECT key FROM version WHERE source = x'');
-- name: stray_packs
SELECT key, size, 0, ? FROM present WHERE key NOT IN (SELECT key FROM pack);
-- name: packs_to_delete
SELECT key, size FROM pack
WHERE retired BETWEEN 1 AND ? AND key NOT IN (SELECT key FROM version WHERE source = x'');

-- name: note_fetched
REPLACE INTO fetched VALUES (?, ?);
-- name: note_copy_of
INSERT INTO copy_of VALUES (?1, ?2, ?3)
ON CONFLICT (file) DO UPDATE SET key = ?2, mtime = ?3 WHERE ?3 > mtime;
-- name: copy_of
SELECT key FROM copy_of WHERE file = ?;
-- name: fetched_checksum
SELECT checksum FROM fetched WHERE key = ?;
-- name: show
REPLACE INTO shown VALUES (?, ?, ?, ?, ?, ?, ?, ?);
-- name: all_shown
SELECT * FROM shown ORDER BY path;

-- name: note_none_released
DELETE FROM released;
-- name: note_released
INSERT OR IGNORE INTO released VALUES (?);
-- name: marked_files
SELECT DISTINCT file FROM node WHERE id IN marked AND mode & 61440 = 32768;
-- name: unmark_released
DELETE FROM marked WHERE node IN (SELECT id FROM node WHERE version IN released);
-- name: is_marked
SELECT 1 FROM marked WHERE node = ?;
-- name: paths_to_restore
SELECT wanted.rowid, path FROM wanted LEFT JOIN version ON version.id = wanted.version
ORDER BY source, key, start, wanted.rowid;
-- name: unwant
DELETE FROM wanted WHERE rowid = ?;
-- name: versions_to_export
-- Here node and since are the halves of a FID, which is wanted once for each of its names.
SELECT version.*, min(path), node, since FROM wanted CROSS JOIN version ON version.id = wanted.version
GROUP BY node, since, version.id ORDER BY source, key, start;
-- name: versions_to_restore
SELECT version.*, path, node, since FROM wanted CROSS JOIN version ON version.id = wanted.version
ORDER BY source, key, start;
