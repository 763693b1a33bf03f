/* Users and groups, for any thread. A directory server that does not answer is an error, and never
 * "no such user": that would void an exception which names one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* The name, or else the number, for the caller to free. */
char *account_name_of(bool is_group, uint64_t id, struct error *err);
/* Returns 1 if `pattern` is a plain name, with no wildcard and no number, that nobody has. */
int account_is_missing(bool is_group, const char *pattern, struct error *err);
