/* The one error convention: a function that fails returns -1 or NULL and fills a struct error. */
#pragma once

#include <errno.h>

#include "base/limits.h"

#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))

struct error {
    int code; /* an errno value */
    char text[LIMIT_ERROR_TEXT];
};

void error_fill(struct error *err, int code, const char *fmt, ...) PRINTF_LIKE(3, 4);
void error_fill_sys(struct error *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
void error_prefix(struct error *err, const char *fmt, ...) PRINTF_LIKE(2, 3);

static inline int error_result(void)
{
    return -1;
}

/* Each evaluates to -1. They are macros so that the compiler and the analyser know that.
 * error_sys takes the code from errno and appends its description.
 * error_wrap puts context in front of the present text and keeps the code. */
#define error_set(err, code, ...) (error_fill(err, code, __VA_ARGS__), error_result())
#define error_sys(err, ...) (error_fill_sys(err, __VA_ARGS__), error_result())
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_result())
#define error_memory(err) error_set(err, ENOMEM, "out of memory")

/* Receives a problem that does not stop the work. May be called from several threads at once. */
struct reporter {
    void (*report)(void *context, const char *text);
    void *context;
};

void report(const struct reporter *reporter, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* For a reporter that nobody listens to. */
void report_nothing(void *unused, const char *text);
