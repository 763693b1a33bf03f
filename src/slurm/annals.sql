-- name: open
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
-- Each node's last report, without its uses.
CREATE TABLE IF NOT EXISTS nodes (
    name BLOB PRIMARY KEY,
    heard_at INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    used INTEGER NOT NULL,
    size INTEGER NOT NULL,
    record BLOB NOT NULL
);
-- Bytes by the minute, and again by the hour: in `span` minutes from `minute`, which is counted
-- since 1970. `way` is an enum annals_way.
CREATE TABLE IF NOT EXISTS traffic (
    span INTEGER NOT NULL, minute INTEGER NOT NULL, way INTEGER NOT NULL, bytes INTEGER NOT NULL,
    PRIMARY KEY (span, minute, way)
) WITHOUT ROWID;
-- What a job did with one node's GPUs. A row with an empty node is the job's wait for staging.
CREATE TABLE IF NOT EXISTS uses (
    job INTEGER NOT NULL, node BLOB NOT NULL, first_at INTEGER NOT NULL, last_at INTEGER NOT NULL,
    uid INTEGER NOT NULL, name BLOB NOT NULL,
    gpu_ms INTEGER NOT NULL, busy_ms INTEGER NOT NULL, unknown_ms INTEGER NOT NULL,
    idle_io_ms INTEGER NOT NULL, wait_ms INTEGER NOT NULL, read_bytes INTEGER NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (job, node, first_at)
);
CREATE INDEX IF NOT EXISTS uses_by_end ON uses (last_at);
-- name: put_node
INSERT OR REPLACE INTO nodes VALUES (?, ?, ?, ?, ?, ?);
-- name: node
SELECT record FROM nodes WHERE name = ?;
-- name: nodes
SELECT record FROM nodes WHERE name > ? ORDER BY name LIMIT ?;
-- name: node_totals
SELECT count(*), coalesce(sum(due_at < ?1), 0), coalesce(sum(used), 0), coalesce(sum(size), 0)
FROM nodes;
-- name: add_traffic
INSERT INTO traffic VALUES (1, ?1, ?2, ?3), (60, ?1 / 60 * 60, ?2, ?3)
ON CONFLICT (span, minute, way) DO UPDATE SET bytes = bytes + ?3;
-- name: traffic
SELECT (minute - ?1) / ?2, way, sum(bytes) FROM traffic WHERE span = ?3 AND minute >= ?1 GROUP BY 1, 2;
-- name: put_use
INSERT OR REPLACE INTO uses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);
-- name: uses_of_job
SELECT record FROM uses WHERE job = ?1 AND (?2 < 0 OR uid = ?2) ORDER BY first_at, node;
-- name: rank_jobs
-- A job's wait is also the sign of its directives, so it counts for as long as the job runs.
SELECT uid, job, max(node = x''), sum(gpu_ms), sum(busy_ms), sum(unknown_ms), sum(idle_io_ms),
       sum(wait_ms), sum(read_bytes), max(name)
FROM uses WHERE job IN (SELECT job FROM uses WHERE last_at >= ?1 AND gpu_ms + wait_ms > 0)
AND (last_at >= ?1 OR node = x'') AND (?2 < 0 OR uid = ?2) GROUP BY job, uid
HAVING sum(idle_io_ms + wait_ms) > 0 ORDER BY 7 DESC, 8 DESC, job LIMIT ?3 OFFSET ?4;
-- name: rank_users
SELECT uid, count(DISTINCT job), count(DISTINCT CASE WHEN node = x'' THEN job END), sum(gpu_ms),
       sum(busy_ms), sum(unknown_ms), sum(idle_io_ms), sum(wait_ms), sum(read_bytes), x''
FROM uses WHERE job IN (SELECT job FROM uses WHERE last_at >= ?1 AND gpu_ms + wait_ms > 0)
AND (last_at >= ?1 OR node = x'') AND (?2 < 0 OR uid = ?2) GROUP BY uid
HAVING sum(idle_io_ms + wait_ms) > 0 ORDER BY 7 DESC, 8 DESC, uid LIMIT ?3 OFFSET ?4;
-- name: expire_uses
DELETE FROM uses WHERE last_at < ?;
-- name: expire_traffic
DELETE FROM traffic WHERE minute + span <= ? / 60000;
-- name: expire_nodes
DELETE FROM nodes WHERE heard_at < ?;
