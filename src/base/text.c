#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

char *text_format(struct error *err, const char *fmt, ...)
{
    char *text;
    va_list args;
    va_start(args, fmt);
    int length = vasprintf(&text, fmt, args);
    va_end(args);
    if (length < 0) {
        error_memory(err);
        return NULL;
    }
    return text;
}

int text_replace(char **slot, const char *text, struct error *err)
{
    char *copy = text ? strdup(text) : NULL;
    if (text && !copy)
        return error_memory(err);
    free(*slot);
    *slot = copy;
    return 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_to_number(const char *text, int64_t max, int64_t *number)
{
    char *end;
    if (!isdigit((unsigned char)*text))
        return false;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno != 0 || *end != '\0' || value > max)
        return false;
    *number = value;
    return true;
}

size_t text_utf8_length(const char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t point = bytes[0] & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

void text_escape(struct buffer *out, const char *text)
{
    while (*text) {
        size_t length = text_utf8_length(text);
        unsigned char first = (unsigned char)text[0];
        bool control =
            first < 0x20 || first == 0x7f || (first == 0xc2 && (unsigned char)text[1] < 0xa0);
        if (length == 0 || control) {
            buffer_printf(out, "\\x%02x", first);
            length = 1;
        } else {
            buffer_add(out, text, length);
        }
        text += length;
    }
}

void text_print_line(FILE *stream, const char *prefix, const char *text)
{
    AUTO_BUFFER line = {0};
    buffer_add_text(&line, prefix);
    text_escape(&line, text);
    buffer_add_text(&line, "\n");
    fputs(buffer_text(&line), stream);
}

enum { LONGEST_NAME = 63 };

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_NAME + 1];
    size_t width = strnlen(b, LONGEST_NAME);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t swap = diagonal + (tolower((unsigned char)a[i]) != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(swap, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

const char *text_nearest(const char *word, const char *const *names)
{
    const char *nearest = NULL;
    size_t best = MIN(strlen(word) / 2 + 1, 4);
    for (; *names; names++) {
        size_t distance = edit_distance(word, *names);
        if (distance < best) {
            best = distance;
            nearest = *names;
        }
    }
    return nearest;
}

int lines_begin(struct lines *lines, const char *text, size_t length, struct error *err)
{
    if (length >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0 ||
                        !text[0] != !text[1]))
        return error_set(err, EINVAL, "the file is saved as UTF-16; save it as UTF-8");
    bool has_mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0;
    *lines = (struct lines){
        .next = text + (has_mark ? 3 : 0),
        .end = text + length,
        .terminator = memchr(text, '\n', length) ? '\n' : '\r',
    };
    return 0;
}

bool lines_next(struct lines *lines, const char **line, size_t *length)
{
    if (lines->next >= lines->end)
        return false;
    const char *stop = memchr(lines->next, lines->terminator, (size_t)(lines->end - lines->next));
    *line = lines->next;
    *length = (size_t)((stop ? stop : lines->end) - *line);
    while (*length > 0 && (*line)[*length - 1] == '\r')
        (*length)--;
    lines->next = stop ? stop + 1 : lines->end;
    lines->number++;
    return true;
}

size_t text_blank_length(const char *at, const char *end)
{
    if (at < end && (*at == ' ' || *at == '\t'))
        return 1;
    return end - at >= 2 && memcmp(at, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

const char *text_skip_blanks(const char *at, const char *end)
{
    for (size_t length; (length = text_blank_length(at, end)) > 0;)
        at += length;
    return at;
}
