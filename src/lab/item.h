/* A YAML document as a tree that remembers its lines. Aliases and `<<` merges are expanded. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"

enum item_kind { ITEM_TEXT, ITEM_LIST, ITEM_MAP };

/* Owns all that is below it. */
struct item {
    enum item_kind kind;
    int line;           /* of its key, if it has one */
    char *key;          /* in a map */
    char *text;         /* of an ITEM_TEXT; "" for null */
    bool was_joined;    /* from several lines that had no quotes, '|' or '>' */
    bool was_bracketed; /* it stood alone and unquoted in "[ ... ]", as the shell has a test */
    struct item **children;
    size_t count;
};

/* `file` is only for messages, which start with "FILE:LINE: ". */
struct item *item_parse(const char *file, const struct buffer *text, struct error *err);
void item_free(struct item *item);
DEFINE_AUTO(item, item_free)

/* NULL if `map` is NULL, is no map, or lacks the key. Keys match in either case. */
const struct item *item_at(const struct item *map, const char *key);
/* The same for a text. */
const char *item_text_at(const struct item *map, const char *key);

/* These append a child to `parent`, unless that is NULL, and return it. `key` is NULL in a list. */
struct item *item_add(struct item *parent, const char *key, enum item_kind kind, int line,
                      struct error *err);
struct item *item_add_text(struct item *parent, const char *key, const char *text, int line,
                           struct error *err);
struct item *item_add_copy(struct item *parent, const char *key, const struct item *original,
                           struct error *err);
