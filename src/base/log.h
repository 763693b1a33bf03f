/* The daemons' log: one escaped line on stderr for each event. Where stderr is the journal, a line
 * starts with its priority instead of the program's name. */
#pragma once

#include "base/error.h"

/* A problem that is lived with; what goes as it should; and one that stops something. */
void log_line(const char *fmt, ...) PRINTF_LIKE(1, 2);
void log_note(const char *fmt, ...) PRINTF_LIKE(1, 2);
void log_failure(const char *fmt, ...) PRINTF_LIKE(1, 2);
/* What each line starts with. A program other than millraced defines its own. */
const char *log_prefix(void);

/* These pass each text to log_line() and to log_note(). */
extern const struct reporter log_reporter;
extern const struct reporter log_noter;
