/* What jobs have named: the data that must stay for now, and when a job last used it. Paths are
 * absolute, with no symlinks in them. Safe to share between threads. */
#pragma once

#include "config/config.h"

struct claims;

/* Fails if jobs may have claims that cannot be known now. Then nothing may be freed. */
struct claims *claims_open(const struct config *config, struct error *err);
void claims_close(struct claims *claims);
DEFINE_AUTO(claims, claims_close)

/* Ask just before `path` is released, moved or deleted. Fails with EBUSY, naming the job, if a
 * pending or running job has named it, a directory above it, or anything below it. Cheap enough to
 * call for each file. */
int claims_require_free(struct claims *claims, const char *path, struct error *err);

/* When a job last used `path` through a cached copy, which moves no access time: seconds since
 * 1970, or 0. */
int64_t claims_last_use(struct claims *claims, const char *path);
