#include "base/log.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

__attribute__((weak)) const char *log_prefix(void)
{
    return "millraced: ";
}

/* The variable is inherited, so it counts only if it names this very stream. */
static bool is_journal(void)
{
    char own[48];
    struct stat stream;
    const char *named = getenv("JOURNAL_STREAM");
    if (!named || fstat(STDERR_FILENO, &stream) < 0)
        return false;
    snprintf(own, sizeof(own), "%llu:%llu", (unsigned long long)stream.st_dev,
             (unsigned long long)stream.st_ino);
    return strcmp(own, named) == 0;
}

static PRINTF_LIKE(2, 0) void log_at(const char *priority, const char *fmt, va_list args)
{
    char text[2 * LIMIT_ERROR_TEXT];
    vsnprintf(text, sizeof(text), fmt, args);
    text_print_line(stderr, is_journal() ? priority : log_prefix(), text);
}

void log_line(const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    log_at("<4>", fmt, args);
    va_end(args);
}

void log_note(const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    log_at("<6>", fmt, args);
    va_end(args);
}

void log_failure(const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    log_at("<3>", fmt, args);
    va_end(args);
}

static void to_line(void *unused, const char *text)
{
    log_line("%s", text);
}

static void to_note(void *unused, const char *text)
{
    log_note("%s", text);
}

const struct reporter log_reporter = {to_line, NULL};
const struct reporter log_noter = {to_note, NULL};
