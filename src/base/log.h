/* The daemons' log: one escaped line on stderr for each event. */
#pragma once

#include "base/error.h"

void log_line(const char *fmt, ...) PRINTF_LIKE(1, 2);
/* What each line starts with. A program other than millraced defines its own. */
const char *log_prefix(void);

/* Logs each text. */
extern const struct reporter log_reporter;
