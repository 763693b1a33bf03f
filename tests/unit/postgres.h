/* A suite that includes this runs on PostgreSQL when MILLRACE_TEST_POSTGRES names a database, as in
 * tests/cli/postgres.bats, and else on SQLite. */
#pragma once

#include "check.h"

#include "base/pipeline.h"

/* Drops a schema. Returns the value for catalog { postgres }, which is NULL for SQLite. */
static inline char *postgres_without(const char *schema)
{
    char *server = getenv("MILLRACE_TEST_POSTGRES");
    struct error err;
    if (!server)
        return NULL;
    AUTO_FREE char *sql = text_format(&err, "DROP SCHEMA IF EXISTS %s CASCADE", schema);
    AUTO(pipeline) pipeline = pipeline_open(server, &err);
    if (!pipeline || pipeline_script(pipeline, sql, &err) < 0)
        fail_msg("%s", err.text);
    return server;
}
