/* Moments as people write them. Both are in nanoseconds since 1970. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "2026-01-31", "2026-01-31 14:05[:09[.5]]" (local, or with Z or +01:00; T for the blank),
 * "@1769864709", "3h ago". A time with whole seconds means the end of that second, as that is how
 * times are shown. */
int64_t moment_parse(const char *text, int64_t now, struct error *err);
