/* One connection to PostgreSQL, on which statements are sent without waiting for those before.
 * Values travel in binary: numbers as bigint, bytes as bytea. Only the files db*.c include this. */
#pragma once

#include "base/db_backend.h"

struct pipeline;

struct pipeline *pipeline_open(const char *server, struct error *err);
void pipeline_close(struct pipeline *pipeline);
DEFINE_AUTO(pipeline, pipeline_close)

/* Notices, without a round trip, a server that has hung up. */
bool pipeline_is_broken(struct pipeline *pipeline);
/* Also true if it was so when the connection broke. */
bool pipeline_is_in_transaction(const struct pipeline *pipeline);

/* The statement's `prepared` is for free(), and good on this connection alone. */
int pipeline_run(struct pipeline *pipeline, struct db_statement *statement, struct db_call *call,
                 struct error *err);
int pipeline_script(struct pipeline *pipeline, const char *sql, struct error *err);

/* Runs a COPY FROM STDIN in binary format. `fill` gives the rows to pipeline_copy_row(). */
int pipeline_copy(struct pipeline *pipeline, const char *sql,
                  int (*fill)(void *context, struct error *err), void *context, struct error *err);
/* A value of the type DB_END is NULL. */
int pipeline_copy_row(struct pipeline *pipeline, const struct db_value *values, size_t count,
                      struct error *err);

/* Whether the statement's first word, after any comments, is `verb`. */
bool pipeline_starts_with(const char *sql, const char *verb);
