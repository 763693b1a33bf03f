-- What every connection to PostgreSQL needs.
-- Advisory locks have the first key 1835625580 ("mill"). The second is 0 for making a schema, and
-- 1 to 3 for the catalog's writer. election.sql uses the next first key.

-- name: session
-- The server must notice a client whose host has gone, to free its locks.
SET tcp_keepalives_idle = 5;
SET tcp_keepalives_interval = 1;
SET tcp_keepalives_count = 5;
SET tcp_user_timeout = 10000;
SET client_connection_check_interval = 1000;
SET default_transaction_isolation = 'read committed';
-- Each statement is written for one plan, which must hold while a table grows from nothing within
-- one transaction, with no statistics.
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
SET enable_memoize = off;
SET jit = off;

-- name: enter
SELECT set_config('search_path', convert_from($1, 'UTF8'), false);
-- name: comment
SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace
WHERE nspname = convert_from($1, 'UTF8')::name;
-- name: begin_making
BEGIN;
SELECT pg_advisory_xact_lock(1835625580, 0);

-- name: tables
-- In the order in which they were made, so that what a row refers to comes before it.
SELECT relname FROM pg_class
WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' ORDER BY oid;
-- name: columns
SELECT attname FROM pg_attribute
WHERE attrelid = convert_from($1, 'UTF8')::regclass AND attnum > 0 AND NOT attisdropped
ORDER BY attnum;
-- name: counted_column
SELECT attname FROM pg_attribute
WHERE attrelid = convert_from($1, 'UTF8')::regclass AND attidentity <> '';
-- name: set_counter
SELECT setval(pg_get_serial_sequence(convert_from($1, 'UTF8'), convert_from($2, 'UTF8')), $3);
