-- name: open
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
-- One row for each run of a job: a requeue makes another.
CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    id BLOB NOT NULL,
    uid INTEGER NOT NULL,
    record BLOB NOT NULL,
    queued_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS by_id ON runs (id);
CREATE INDEX IF NOT EXISTS by_uid ON runs (uid);
CREATE INDEX IF NOT EXISTS by_end ON runs (ended_at);
-- A run on one node. It is open until that node has said that it is done with it.
CREATE TABLE IF NOT EXISTS posts (
    key BLOB NOT NULL REFERENCES runs (key) ON DELETE CASCADE,
    node BLOB NOT NULL,
    record BLOB NOT NULL,
    is_open INTEGER NOT NULL,
    PRIMARY KEY (key, node)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS open_posts ON posts (key) WHERE is_open;
-- name: put_run
INSERT INTO runs (key, id, uid, record, queued_at) VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT (key) DO UPDATE SET record = ?4, ended_at = 0;
-- name: end_run
UPDATE runs SET ended_at = ?2 WHERE key = ?1 AND ended_at = 0;
-- name: run
SELECT record, queued_at, ended_at FROM runs WHERE key = ?;
-- name: posts
SELECT record FROM posts WHERE key = ? ORDER BY node;
-- name: put_post
-- ?5 is an enum post_news.
INSERT INTO posts VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (key, node) DO UPDATE SET record = ?3, is_open = ?4
WHERE ?5 = 1 OR (?5 = 0 AND (is_open OR NOT ?4));
-- name: keys_of_job
SELECT key FROM runs WHERE id = ?1 AND (?2 < 0 OR uid = ?2) ORDER BY number DESC LIMIT ?3;
-- name: keys_of_user
SELECT key FROM runs WHERE uid = ?2 ORDER BY number DESC LIMIT ?3;
-- name: keys_of_all
SELECT key FROM runs ORDER BY number DESC LIMIT ?3;
-- name: keys_of_user_before
SELECT key FROM runs WHERE uid = ?2 AND number < (SELECT number FROM runs WHERE key = ?1)
ORDER BY number DESC LIMIT ?3;
-- name: keys_of_all_before
SELECT key FROM runs WHERE number < (SELECT number FROM runs WHERE key = ?1)
ORDER BY number DESC LIMIT ?3;
-- name: unfinished
SELECT key FROM runs WHERE ended_at = 0 UNION SELECT key FROM posts WHERE is_open;
-- name: open_on
SELECT DISTINCT key FROM posts WHERE is_open AND (?1 = x'' OR node = ?1);
-- name: count_pending
SELECT count(*) FROM runs
WHERE ended_at = 0 AND NOT EXISTS (SELECT 1 FROM posts WHERE posts.key = runs.key);
-- name: expire
DELETE FROM runs WHERE ended_at BETWEEN 1 AND ?
AND NOT EXISTS (SELECT 1 FROM posts WHERE posts.key = runs.key AND is_open);
