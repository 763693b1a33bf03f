/* A set of places that have changed. Only src/fs includes this. A zeroed struct is an empty one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"

enum { CHANGE_HANDLE_BYTES = 280, BACKLOG_GAP_BYTES = 160 };

struct change {
    char *key; /* the handle, a slash, and the name */
    char text[];
};

struct backlog {
    struct map set;
    size_t bytes;
    bool has_gap;                 /* the source lacks some */
    char loss[BACKLOG_GAP_BYTES]; /* as in struct fs_batch */
};

void backlog_free(struct backlog *changes);

/* `handle` is the source's own name for a file: text with no slash, in CHANGE_HANDLE_BYTES. `name`
 * is a name in that directory, or "" for the file itself. */
int backlog_add(struct backlog *changes, const char *handle, const char *name, struct error *err);
void backlog_note_gap(struct backlog *changes, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* Moves all of `later` into `changes`. */
int backlog_merge(struct backlog *changes, struct backlog *later, struct error *err);

/* Gets a handle with up to 1,024 of its names, in order, and never "" among them. Returns 0 to go
 * on. */
typedef int backlog_visitor(void *context, const char *handle, const char *const *names,
                            size_t count, struct error *err);
/* Returns what the last call did. */
int backlog_each(const struct backlog *changes, backlog_visitor *visit, void *context,
                 struct error *err);
/* The same in no order, with few names at a time, for a file system where each look waits. */
int backlog_each_at_once(const struct backlog *changes, int threads, backlog_visitor *visit,
                         void *context, struct error *err);
