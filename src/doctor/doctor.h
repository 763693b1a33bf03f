/* Checks of an installation. None of them mends anything. */
#pragma once

#include "base/json.h"
#include "config/config.h"

/* Checks all that this host can see or ask. `servers` are Lustre's metadata servers, to be asked
 * by ssh. Returns findings as millrace-doctor(1) has them. Call query_init() first. */
json_t *doctor_examine(struct config *config, const struct strings *servers, struct error *err);
/* The one finding of a configuration that cannot be read. */
json_t *doctor_examine_failure(const struct error *failure);

/* A node's answer to doctor_examine() on another host. */
json_t *doctor_examine_node(const struct config *config, const json_t *request, struct error *err);

/* What a report of a bug needs, without secrets. `config` may be NULL. */
json_t *doctor_bundle(const struct config *config, const json_t *findings, struct error *err);
