#include "fs/backlog.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

/* What a change takes beside its text: the map's node, and malloc()'s share of both. */
enum { CHANGE_OVERHEAD = 64, MOST_NAMES = 1024 };

void backlog_free(struct backlog *changes)
{
    map_clear(&changes->set, free);
    *changes = (struct backlog){0};
}

static int insert(struct backlog *changes, const char *key, struct error *err)
{
    if (map_find(&changes->set, key))
        return 0;
    size_t size = strlen(key) + 1;
    struct change *change = malloc(sizeof(*change) + size);
    if (!change)
        return error_memory(err);
    change->key = memcpy(change->text, key, size);
    if (map_add(&changes->set, change, err) < 0) {
        free(change);
        return -1;
    }
    changes->bytes += size + CHANGE_OVERHEAD;
    return 0;
}

int backlog_add(struct backlog *changes, const char *handle, const char *name, struct error *err)
{
    char key[CHANGE_HANDLE_BYTES + NAME_MAX + 1];
    if (strlen(handle) >= CHANGE_HANDLE_BYTES || strlen(name) > NAME_MAX)
        return error_set(err, ENAMETOOLONG, "a change has too long a name");
    stpcpy(stpcpy(stpcpy(key, handle), "/"), name);
    return insert(changes, key, err);
}

int backlog_merge(struct backlog *changes, struct backlog *later, struct error *err)
{
    struct backlog sum = *(later->set.count > changes->set.count ? later : changes);
    struct backlog lesser = *(later->set.count > changes->set.count ? changes : later);
    sum.has_gap = changes->has_gap || later->has_gap;
    sum.position = later->position ? later->position : changes->position;
    *changes = sum;
    *later = (struct backlog){0};

    AUTO_FREE void **items = map_items(&lesser.set, err);
    int result = items ? 0 : -1;
    for (size_t i = 0; result == 0 && i < lesser.set.count; i++)
        result = insert(changes, ((const struct change *)items[i])->key, err);
    backlog_free(&lesser);
    return result;
}

static const char *key_at(void *const *items, size_t i)
{
    return ((const struct change *)items[i])->key;
}

int backlog_each(const struct backlog *changes, backlog_visitor *visit, void *context,
                 struct error *err)
{
    AUTO_FREE void **items = map_items(&changes->set, err);
    int result = items ? 0 : -1;
    for (size_t i = 0; result == 0 && i < changes->set.count;) {
        char handle[CHANGE_HANDLE_BYTES];
        const char *names[MOST_NAMES];
        const char *first = key_at(items, i);
        size_t length = strcspn(first, "/");
        size_t count = 0;
        snprintf(handle, sizeof(handle), "%.*s", (int)length, first);
        for (; i < changes->set.count && count < MOST_NAMES &&
               strncmp(key_at(items, i), first, length + 1) == 0;
             i++) {
            names[count] = key_at(items, i) + length + 1;
            count += *names[count] != '\0';
        }
        result = visit(context, handle, names, count, err);
    }
    return result;
}
