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

-- What follows is derived from `uses`, so that a ranking need not read them all.
-- The jobs whose uses have changed since they were summed.
CREATE TABLE IF NOT EXISTS unsummed (job INTEGER PRIMARY KEY);
-- Each job that has held or waited for a GPU. Its wait is also the sign of its directives.
CREATE TABLE IF NOT EXISTS jobs (
    job INTEGER, uid INTEGER, last_at INTEGER, has_wait INTEGER,
    gpu_ms INTEGER, busy_ms INTEGER, unknown_ms INTEGER,
    idle_io_ms INTEGER, wait_ms INTEGER, read_bytes INTEGER, name BLOB,
    PRIMARY KEY (job, uid)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS jobs_by_end ON jobs (last_at);
CREATE INDEX IF NOT EXISTS jobs_by_loss ON jobs (idle_io_ms DESC, wait_ms DESC, job, last_at);
-- A user's jobs by the hour of their `last_at`, and again by the day: `span` is in milliseconds.
CREATE TABLE IF NOT EXISTS users (
    span INTEGER, start INTEGER, uid INTEGER, jobs INTEGER, with_wait INTEGER,
    gpu_ms INTEGER, busy_ms INTEGER, unknown_ms INTEGER,
    idle_io_ms INTEGER, wait_ms INTEGER, read_bytes INTEGER,
    PRIMARY KEY (span, start, uid)
) WITHOUT ROWID;
CREATE VIEW IF NOT EXISTS spans (span) AS VALUES (3600000), (86400000);

CREATE TRIGGER IF NOT EXISTS use_is_put AFTER INSERT ON uses BEGIN
    INSERT INTO unsummed VALUES (new.job) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER IF NOT EXISTS use_expires AFTER DELETE ON uses BEGIN
    INSERT INTO unsummed VALUES (old.job) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER IF NOT EXISTS job_is_summed AFTER DELETE ON unsummed BEGIN
    DELETE FROM jobs WHERE job = old.job;
    INSERT INTO jobs
    SELECT job, uid, max(last_at) FILTER (WHERE gpu_ms + wait_ms > 0), max(node = x''), sum(gpu_ms),
           sum(busy_ms), sum(unknown_ms), sum(idle_io_ms), sum(wait_ms), sum(read_bytes), max(name)
    FROM uses WHERE job = old.job GROUP BY uid HAVING sum(gpu_ms + wait_ms) > 0;
END;
CREATE TRIGGER IF NOT EXISTS job_comes AFTER INSERT ON jobs BEGIN
    INSERT INTO users
    SELECT span, new.last_at / span * span, new.uid, 1, new.has_wait, new.gpu_ms, new.busy_ms,
           new.unknown_ms, new.idle_io_ms, new.wait_ms, new.read_bytes
    FROM spans WHERE true
    ON CONFLICT (span, start, uid) DO UPDATE
    SET jobs = jobs + 1, with_wait = with_wait + new.has_wait, gpu_ms = gpu_ms + new.gpu_ms,
        busy_ms = busy_ms + new.busy_ms, unknown_ms = unknown_ms + new.unknown_ms,
        idle_io_ms = idle_io_ms + new.idle_io_ms, wait_ms = wait_ms + new.wait_ms,
        read_bytes = read_bytes + new.read_bytes;
END;
CREATE TRIGGER IF NOT EXISTS job_goes AFTER DELETE ON jobs BEGIN
    UPDATE users
    SET jobs = jobs - 1, with_wait = with_wait - old.has_wait, gpu_ms = gpu_ms - old.gpu_ms,
        busy_ms = busy_ms - old.busy_ms, unknown_ms = unknown_ms - old.unknown_ms,
        idle_io_ms = idle_io_ms - old.idle_io_ms, wait_ms = wait_ms - old.wait_ms,
        read_bytes = read_bytes - old.read_bytes
    WHERE (span, start) IN (SELECT span, old.last_at / span * span FROM spans) AND uid = old.uid;
END;
-- A database may be older than the sums.
INSERT OR IGNORE INTO unsummed SELECT job FROM uses WHERE NOT EXISTS (SELECT 1 FROM jobs);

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
-- name: sum_up
DELETE FROM unsummed;
-- name: rank_jobs
SELECT uid, job, has_wait, gpu_ms, busy_ms, unknown_ms, idle_io_ms, wait_ms, read_bytes, name
FROM jobs INDEXED BY jobs_by_loss
WHERE (idle_io_ms, wait_ms) > (0, 0) AND last_at >= ?1 AND (?2 < 0 OR uid = ?2)
ORDER BY idle_io_ms DESC, wait_ms DESC, job LIMIT ?3 OFFSET ?4;
-- name: rank_users
-- ?5 is the first whole hour of the period, and ?6 its first whole day.
SELECT uid, sum(jobs), sum(with_wait), sum(gpu_ms), sum(busy_ms), sum(unknown_ms), sum(idle_io_ms),
       sum(wait_ms), sum(read_bytes), x''
FROM (
    SELECT * FROM users WHERE span = 86400000 AND start >= ?6
    UNION ALL SELECT * FROM users WHERE span = 3600000 AND start >= ?5 AND start < ?6
    UNION ALL SELECT 0, 0, uid, 1, has_wait, gpu_ms, busy_ms, unknown_ms, idle_io_ms, wait_ms, read_bytes
              FROM jobs WHERE last_at >= ?1 AND last_at < ?5
) WHERE ?2 < 0 OR uid = ?2 GROUP BY uid
HAVING sum(idle_io_ms + wait_ms) > 0 ORDER BY 7 DESC, 8 DESC, uid LIMIT ?3 OFFSET ?4;
-- name: expire_users
DELETE FROM users WHERE jobs = 0;
-- name: expire_uses
DELETE FROM uses WHERE last_at < ?;
-- name: expire_traffic
DELETE FROM traffic WHERE minute + span <= ? / 60000;
-- name: expire_nodes
DELETE FROM nodes WHERE heard_at < ?;
