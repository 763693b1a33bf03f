#include "fs/backlog.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/pool.h"

/* What a change takes beside its text: the map's node, and malloc()'s share of both. */
enum { CHANGE_OVERHEAD = 64, MOST_NAMES = 1024, CHANGES_PER_SHARE = 32 };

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

void backlog_note_gap(struct backlog *changes, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    vsnprintf(changes->loss, sizeof(changes->loss), fmt, args);
    va_end(args);
    changes->has_gap = true;
}

int backlog_merge(struct backlog *changes, struct backlog *later, struct error *err)
{
    struct backlog sum = *(later->set.count > changes->set.count ? later : changes);
    struct backlog lesser = *(later->set.count > changes->set.count ? changes : later);
    sum.has_gap = changes->has_gap || later->has_gap;
    memcpy(sum.loss, *later->loss ? later->loss : changes->loss, sizeof(sum.loss));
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

/* Visits the handle at *next with its names, but none from `end` on, and moves past those. */
static int visit_next(void *const *items, size_t *next, size_t end, backlog_visitor *visit,
                      void *context, struct error *err)
{
    char handle[CHANGE_HANDLE_BYTES];
    const char *names[MOST_NAMES];
    const char *first = key_at(items, *next);
    size_t length = strcspn(first, "/");
    size_t count = 0;
    snprintf(handle, sizeof(handle), "%.*s", (int)length, first);
    for (;
         *next < end && count < MOST_NAMES && strncmp(key_at(items, *next), first, length + 1) == 0;
         ++*next) {
        names[count] = key_at(items, *next) + length + 1;
        count += *names[count] != '\0';
    }
    return visit(context, handle, names, count, err);
}

int backlog_each(const struct backlog *changes, backlog_visitor *visit, void *context,
                 struct error *err)
{
    AUTO_FREE void **items = map_items(&changes->set, err);
    int result = items ? 0 : -1;
    for (size_t i = 0; result == 0 && i < changes->set.count;)
        result = visit_next(items, &i, changes->set.count, visit, context, err);
    return result;
}

struct sharing {
    void *const *items;
    size_t count;
    backlog_visitor *visit;
    void *context;
    struct first_error failure;
};

static void visit_share(void *context, size_t share)
{
    struct sharing *all = context;
    struct error err;
    size_t end = MIN((share + 1) * CHANGES_PER_SHARE, all->count);
    for (size_t i = share * CHANGES_PER_SHARE; i < end && !all->failure.claimed;)
        if (visit_next(all->items, &i, end, all->visit, all->context, &err) < 0)
            first_error_keep(&all->failure, &err);
}

int backlog_each_at_once(const struct backlog *changes, int threads, backlog_visitor *visit,
                         void *context, struct error *err)
{
    AUTO_FREE void **items = map_items(&changes->set, err);
    struct sharing all = {items, changes->set.count, visit, .context = context};
    if (!items)
        return -1;
    pool_for((all.count + CHANGES_PER_SHARE - 1) / CHANGES_PER_SHARE, threads, visit_share, &all);
    return first_error_get(&all.failure, err);
}
