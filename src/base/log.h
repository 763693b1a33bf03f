/* The daemons' log: one escaped line on stderr for each event. */
#pragma once

#include "base/error.h"

void log_line(const char *fmt, ...) PRINTF_LIKE(1, 2);

/* Logs each text. */
extern const struct reporter log_reporter;
