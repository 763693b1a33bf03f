/* Questions about the "paths" of an order or of a node's report, as cache/job.h writes them. */
#pragma once

#include "base/json.h"
#include "cache/request.h"

bool order_path_is(const json_t *path, enum stage_mode mode);
/* Only a report says so. */
bool order_path_is_local(const json_t *path);

/* Whether any path is other than read-only. */
bool order_has_output(const json_t *order);
/* Whether any path has a flag of struct request, such as "strict". */
bool order_has_flag(const json_t *order, const char *flag);
bool order_has_read_only_copy(const json_t *report);
