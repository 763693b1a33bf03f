/* Reports of a node's jobs, present and past. */
#pragma once

#include "cache/job.h"

/* Keeps the report of a job that is done. It cannot fail: a full disk must not keep a job from
 * giving up its space. */
void history_add(const struct cache *cache, const struct job *job);

/* Fails with ENOENT if the job is unknown. */
json_t *history_report(const struct cache *cache, const char *key, struct error *err);
/* An array of them all, oldest first. */
json_t *history_reports(const struct cache *cache, struct error *err);
