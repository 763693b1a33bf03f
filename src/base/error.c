#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

/* A message ends with its cause, so one that is too long loses its middle. */
static void store(struct error *err, const char *fmt, va_list args, const char *cause)
{
    AUTO_FREE char *head = NULL;
    AUTO_FREE char *whole = NULL;
    if (vasprintf(&head, fmt, args) < 0)
        head = NULL;
    if (!head || asprintf(&whole, "%s%s%s", head, cause ? ": " : "", cause ? cause : "") < 0) {
        whole = NULL;
        snprintf(err->text, sizeof(err->text), "out of memory");
        return;
    }
    size_t length = strlen(whole);
    int half = (int)sizeof(err->text) / 2 - 4;
    if (length < sizeof(err->text))
        snprintf(err->text, sizeof(err->text), "%s", whole);
    else
        snprintf(err->text, sizeof(err->text), "%.*s...%.*s", half, whole, half,
                 whole + length - half);
}

void error_fill(struct error *err, int code, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    store(err, fmt, args, NULL);
    va_end(args);
    err->code = code;
}

void error_fill_sys(struct error *err, const char *fmt, ...)
{
    char cause[128];
    va_list args;
    err->code = errno;
    va_start(args, fmt);
    store(err, fmt, args, strerror_r(err->code, cause, sizeof(cause)));
    va_end(args);
}

void error_prefix(struct error *err, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    store(err, fmt, args, err->text);
    va_end(args);
}

void report(const struct reporter *reporter, const char *fmt, ...)
{
    struct error message;
    va_list args;
    va_start(args, fmt);
    store(&message, fmt, args, NULL);
    va_end(args);
    reporter->report(reporter->context, message.text);
}

void report_nothing(void *unused, const char *text)
{
}
