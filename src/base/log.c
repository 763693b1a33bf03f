#include "base/log.h"

#include <stdarg.h>

#include "base/text.h"

__attribute__((weak)) const char *log_prefix(void)
{
    return "millraced: ";
}

void log_line(const char *fmt, ...)
{
    char text[2 * LIMIT_ERROR_TEXT];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    text_print_line(stderr, log_prefix(), text);
}

static void to_log(void *unused, const char *text)
{
    log_line("%s", text);
}

const struct reporter log_reporter = {to_log, NULL};
