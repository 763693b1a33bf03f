-- The statements of annals.sql, for PostgreSQL.
-- name: open
SET synchronous_commit = off;
-- name: schema
CREATE TABLE nodes (
    name bytea PRIMARY KEY,
    heard_at bigint NOT NULL,
    due_at bigint NOT NULL,
    used bigint NOT NULL,
    size bigint NOT NULL,
    record bytea NOT NULL
);
CREATE TABLE traffic (
    span bigint NOT NULL, minute bigint NOT NULL, way bigint NOT NULL, bytes bigint NOT NULL,
    PRIMARY KEY (span, minute, way)
);
CREATE TABLE uses (
    job bigint NOT NULL, node bytea NOT NULL, first_at bigint NOT NULL, last_at bigint NOT NULL,
    uid bigint NOT NULL, name bytea NOT NULL,
    gpu_ms bigint NOT NULL, busy_ms bigint NOT NULL, unknown_ms bigint NOT NULL,
    idle_io_ms bigint NOT NULL, wait_ms bigint NOT NULL, read_bytes bigint NOT NULL,
    record bytea NOT NULL,
    PRIMARY KEY (job, node, first_at)
);
CREATE INDEX uses_by_end ON uses (last_at);
-- name: additions
-- No triggers keep these, as they would count again the rows that are moved in from SQLite.
CREATE TABLE IF NOT EXISTS unsummed (job bigint PRIMARY KEY);
CREATE TABLE IF NOT EXISTS jobs (
    job bigint, uid bigint, last_at bigint, has_wait bigint,
    gpu_ms bigint, busy_ms bigint, unknown_ms bigint,
    idle_io_ms bigint, wait_ms bigint, read_bytes bigint, name bytea,
    PRIMARY KEY (job, uid)
);
CREATE INDEX IF NOT EXISTS jobs_by_end ON jobs ((last_at + 0));
CREATE INDEX IF NOT EXISTS jobs_by_loss ON jobs (idle_io_ms DESC, wait_ms DESC, job);
CREATE TABLE IF NOT EXISTS users (
    span bigint, start bigint, uid bigint, jobs bigint, with_wait bigint,
    gpu_ms bigint, busy_ms bigint, unknown_ms bigint,
    idle_io_ms bigint, wait_ms bigint, read_bytes bigint,
    PRIMARY KEY (span, start, uid)
);
-- The unsummed jobs as they were, to be taken away, and as they are.
CREATE OR REPLACE VIEW changes AS
SELECT c.* FROM unsummed u, LATERAL (
    SELECT -1 AS sign, * FROM jobs WHERE job = u.job
    UNION ALL
    SELECT 1, job, uid, max(last_at) FILTER (WHERE gpu_ms + wait_ms > 0), bool_or(node = '')::int,
           sum(gpu_ms), sum(busy_ms), sum(unknown_ms), sum(idle_io_ms), sum(wait_ms),
           sum(read_bytes), (array_agg(name ORDER BY name DESC))[1]
    FROM uses WHERE job = u.job GROUP BY job, uid HAVING sum(gpu_ms + wait_ms) > 0
    OFFSET 0
) c;
-- An older release changes uses, and marks nothing.
INSERT INTO unsummed
SELECT job FROM (
    SELECT job, gpu_ms + wait_ms AS ms FROM uses UNION ALL SELECT job, -gpu_ms - wait_ms FROM jobs
) both_ways GROUP BY job HAVING sum(ms) <> 0
ON CONFLICT DO NOTHING;
-- name: put_node
INSERT INTO nodes VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (name) DO UPDATE SET heard_at = $2, due_at = $3, used = $4, size = $5, record = $6;
-- name: node
SELECT record FROM nodes WHERE name = $1;
-- name: nodes
SELECT record FROM nodes WHERE name > $1 ORDER BY name LIMIT $2;
-- name: node_totals
SELECT count(*), count(*) FILTER (WHERE due_at < $1), coalesce(sum(used), 0)::bigint,
       coalesce(sum(size), 0)::bigint
FROM nodes;
-- name: add_traffic
INSERT INTO traffic VALUES (1, $1, $2, $3), (60, $1 / 60 * 60, $2, $3)
ON CONFLICT (span, minute, way) DO UPDATE SET bytes = traffic.bytes + $3;
-- name: traffic
SELECT (minute - $1) / $2, way, sum(bytes)::bigint FROM traffic
WHERE span = $3 AND minute >= $1 GROUP BY 1, 2;
-- name: put_use
WITH mark AS (INSERT INTO unsummed VALUES ($1) ON CONFLICT DO NOTHING)
INSERT INTO uses VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
ON CONFLICT (job, node, first_at) DO UPDATE
SET (last_at, gpu_ms, busy_ms, unknown_ms, idle_io_ms, wait_ms, read_bytes, record)
  = ($4, $7, $8, $9, $10, $11, $12, $13);
-- name: uses_of_job
SELECT record FROM uses WHERE job = $1 AND ($2 < 0 OR uid = $2) ORDER BY first_at, node;
-- name: sum_up
-- The server makes one transaction of a script.
INSERT INTO users AS u
SELECT span, last_at / span * span, uid, sum(sign), sum(sign * has_wait), sum(sign * gpu_ms),
       sum(sign * busy_ms), sum(sign * unknown_ms), sum(sign * idle_io_ms), sum(sign * wait_ms),
       sum(sign * read_bytes)
FROM changes, unnest(ARRAY[3600000, 86400000]) span GROUP BY 1, 2, 3
ON CONFLICT (span, start, uid) DO UPDATE
SET jobs = u.jobs + excluded.jobs, with_wait = u.with_wait + excluded.with_wait,
    gpu_ms = u.gpu_ms + excluded.gpu_ms, busy_ms = u.busy_ms + excluded.busy_ms,
    unknown_ms = u.unknown_ms + excluded.unknown_ms, idle_io_ms = u.idle_io_ms + excluded.idle_io_ms,
    wait_ms = u.wait_ms + excluded.wait_ms, read_bytes = u.read_bytes + excluded.read_bytes;
DELETE FROM jobs WHERE job = ANY (ARRAY(SELECT job FROM unsummed));
INSERT INTO jobs
SELECT job, uid, last_at, has_wait, gpu_ms, busy_ms, unknown_ms, idle_io_ms, wait_ms, read_bytes, name
FROM changes;
DELETE FROM unsummed;
-- name: rank_jobs
SELECT uid, job, has_wait, gpu_ms, busy_ms, unknown_ms, idle_io_ms, wait_ms, read_bytes, name
FROM jobs WHERE idle_io_ms + wait_ms > 0 AND last_at >= $1 AND ($2 < 0 OR uid = $2)
ORDER BY idle_io_ms DESC, wait_ms DESC, job LIMIT $3 OFFSET $4;
-- name: rank_users
SELECT uid, sum(jobs)::bigint, sum(with_wait)::bigint, sum(gpu_ms)::bigint, sum(busy_ms)::bigint,
       sum(unknown_ms)::bigint, sum(idle_io_ms)::bigint, sum(wait_ms)::bigint,
       sum(read_bytes)::bigint, ''::bytea
FROM (
    SELECT * FROM users WHERE span = 86400000 AND start >= $6
    UNION ALL SELECT * FROM users WHERE span = 3600000 AND start >= $5 AND start < $6
    UNION ALL SELECT 0, 0, uid, 1, has_wait, gpu_ms, busy_ms, unknown_ms, idle_io_ms, wait_ms, read_bytes
              FROM jobs WHERE last_at + 0 >= $1 AND last_at + 0 < $5
) parts WHERE $2 < 0 OR uid = $2 GROUP BY uid
HAVING sum(idle_io_ms + wait_ms) > 0 ORDER BY 7 DESC, 8 DESC, uid LIMIT $3 OFFSET $4;
-- name: expire_users
DELETE FROM users WHERE jobs = 0;
-- name: expire_uses
WITH gone AS (DELETE FROM uses WHERE last_at < $1 RETURNING job)
INSERT INTO unsummed SELECT job FROM gone ON CONFLICT DO NOTHING;
-- name: expire_traffic
DELETE FROM traffic WHERE minute + span <= $1 / 60000;
-- name: expire_nodes
DELETE FROM nodes WHERE heard_at < $1;
