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
INSERT INTO uses VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
ON CONFLICT (job, node, first_at) DO UPDATE
SET (last_at, gpu_ms, busy_ms, unknown_ms, idle_io_ms, wait_ms, read_bytes, record)
  = ($4, $7, $8, $9, $10, $11, $12, $13);
-- name: uses_of_job
SELECT record FROM uses WHERE job = $1 AND ($2 < 0 OR uid = $2) ORDER BY first_at, node;
-- name: rank_jobs
SELECT uid, job, bool_or(node = '')::int::bigint, sum(gpu_ms)::bigint, sum(busy_ms)::bigint,
       sum(unknown_ms)::bigint, sum(idle_io_ms)::bigint, sum(wait_ms)::bigint,
       sum(read_bytes)::bigint, (array_agg(name ORDER BY name DESC))[1]
FROM uses WHERE job IN (SELECT job FROM uses WHERE last_at >= $1 AND gpu_ms + wait_ms > 0)
AND (last_at >= $1 OR node = '') AND ($2 < 0 OR uid = $2) GROUP BY job, uid
HAVING sum(idle_io_ms + wait_ms) > 0 ORDER BY 7 DESC, 8 DESC, job LIMIT $3 OFFSET $4;
-- name: rank_users
SELECT uid, count(DISTINCT job), count(DISTINCT job) FILTER (WHERE node = ''), sum(gpu_ms)::bigint,
       sum(busy_ms)::bigint, sum(unknown_ms)::bigint, sum(idle_io_ms)::bigint,
       sum(wait_ms)::bigint, sum(read_bytes)::bigint, ''::bytea
FROM uses WHERE job IN (SELECT job FROM uses WHERE last_at >= $1 AND gpu_ms + wait_ms > 0)
AND (last_at >= $1 OR node = '') AND ($2 < 0 OR uid = $2) GROUP BY uid
HAVING sum(idle_io_ms + wait_ms) > 0 ORDER BY 7 DESC, 8 DESC, uid LIMIT $3 OFFSET $4;
-- name: expire_uses
DELETE FROM uses WHERE last_at < $1;
-- name: expire_traffic
DELETE FROM traffic WHERE minute + span <= $1 / 60000;
-- name: expire_nodes
DELETE FROM nodes WHERE heard_at < $1;
