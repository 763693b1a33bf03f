/* Publishes records in manifests. The caller holds `archive->lock` around commit_add() and the
 * calls built on it, for as long as its records belong together; the rest take that lock.
 * After one failure they all fail. */
#pragma once

#include "hsm/archive.h"

int commit_add(struct archive *archive, enum record_type type, const struct db_value *columns,
               struct error *err);
int commit_add_version(struct archive *archive, const struct version *version, struct error *err);
int commit_add_name(struct archive *archive, struct name name, struct error *err);

/* Adds a record for each row that the index's statement `query` gives. Returns 1 if it gave any. */
int commit_rows(struct archive *archive, enum record_type type, const char *query,
                const struct db_value *args, struct error *err);

/* Commits if much is waiting. */
int commit_if_full(struct archive *archive, struct error *err);
/* The same, and also if anything has waited for long. */
int commit_if_due(struct archive *archive, struct error *err);
/* Everything added so far is durable when this returns. */
int commit_now(struct archive *archive, struct error *err);
/* Restates the whole index in new manifests, so that none before them is needed any more. */
int commit_new_base(struct archive *archive, struct error *err);
