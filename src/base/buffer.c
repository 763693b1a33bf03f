#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_extend(struct buffer *buffer, size_t length)
{
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->length + length + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t capacity = needed + buffer->capacity + 64;
        char *grown = realloc(buffer->data, capacity);
        if (!grown) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = grown;
        buffer->capacity = capacity;
    }
    char *start = buffer->data + buffer->length;
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
    return start;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    char *start = buffer_extend(buffer, length);
    if (start && length > 0)
        memcpy(start, bytes, length);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *fmt, ...)
{
    char *text;
    va_list args;
    va_start(args, fmt);
    int length = vasprintf(&text, fmt, args);
    va_end(args);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    buffer_add(buffer, text, (size_t)length);
    free(text);
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

int buffer_check(const struct buffer *buffer, struct error *err)
{
    return buffer->failed ? error_memory(err) : 0;
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer, struct error *err)
{
    buffer_extend(buffer, 0);
    char *text = buffer_check(buffer, err) < 0 ? NULL : TAKE(buffer->data);
    buffer_free(buffer);
    return text;
}

void strings_free(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}

int strings_addf(struct strings *strings, struct error *err, const char *fmt, ...)
{
    /* The room is not recorded: it doubles whenever the count is a power of two. */
    bool is_full = (strings->count & (strings->count - 1)) == 0;
    char **grown = is_full ? reallocarray(strings->items, 2 * strings->count + 2, sizeof(*grown))
                           : strings->items;
    if (!grown)
        return error_memory(err);
    strings->items = grown;

    va_list args;
    va_start(args, fmt);
    int length = vasprintf(&grown[strings->count], fmt, args);
    va_end(args);
    if (length >= 0)
        strings->count++;
    grown[strings->count] = NULL;
    return length < 0 ? error_memory(err) : 0;
}

int strings_add(struct strings *strings, const char *text, struct error *err)
{
    return strings_addf(strings, err, "%s", text);
}

bool strings_contain(const struct strings *strings, const char *text)
{
    for (size_t i = 0; i < strings->count; i++)
        if (strcmp(strings->items[i], text) == 0)
            return true;
    return false;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *strings)
{
    if (strings->count == 0)
        return;
    qsort(strings->items, strings->count, sizeof(*strings->items), compare_items);
    size_t kept = 1;
    for (size_t i = 1; i < strings->count; i++) {
        if (strcmp(strings->items[i], strings->items[kept - 1]) == 0)
            free(strings->items[i]);
        else
            strings->items[kept++] = strings->items[i];
    }
    strings->count = kept;
    strings->items[kept] = NULL;
}

bool strings_contain_sorted(const struct strings *strings, const char *text)
{
    return strings->count > 0 &&
           bsearch(&text, strings->items, strings->count, sizeof(text), compare_items);
}
