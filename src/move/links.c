#include "move/links.h"

#include <string.h>

#include "base/db.h"
#include "base/pool.h"
#include "move/listing.h"

extern const char links_sql[];

/* Most trees have no hard links, so both members wait for the first one. */
struct links {
    pthread_mutex_t lock;
    struct db *firsts;
    struct listing *others;
};

struct links *links_create(struct error *err)
{
    struct links *links = calloc(1, sizeof(*links));
    if (links)
        pthread_mutex_init(&links->lock, NULL);
    else
        error_memory(err);
    return links;
}

void links_destroy(struct links *links)
{
    cleanup_db(&links->firsts);
    cleanup_listing(&links->others);
    free(links);
}

static int find_first(struct links *links, const struct entry *entry, struct buffer *path,
                      struct error *err)
{
    return db_run(links->firsts, "find",
                  DB_ARGS(db_int((int64_t)entry->dev), db_int((int64_t)entry->ino)), db_take_bytes,
                  path, err);
}

int links_claim(struct links *links, const struct entry *entry, struct error *err)
{
    if (S_ISDIR(entry->mode) || entry->nlink < 2)
        return 1;
    HOLD(&links->lock);
    if (!links->firsts && !(links->firsts = db_open(-1, NULL, links_sql, 1, err)))
        return -1;
    if (!links->others && !(links->others = listing_create(-1, err)))
        return -1;

    AUTO_BUFFER first = {0};
    int found = find_first(links, entry, &first, err);
    if (found != 0)
        return found < 0 ? -1 : listing_add(links->others, entry, err);
    const struct db_value *row =
        DB_ARGS(db_int((int64_t)entry->dev), db_int((int64_t)entry->ino), db_text(entry->path));
    return db_run(links->firsts, "claim", row, NULL, NULL, err) < 0 ? -1 : 1;
}

struct tour {
    struct links *links;
    links_visitor *visit;
    void *context;
};

static int visit_other(void *context, const struct entry *entry, struct error *err)
{
    const struct tour *tour = context;
    AUTO_BUFFER first = {0};
    if (find_first(tour->links, entry, &first, err) < 0)
        return -1;
    return tour->visit(tour->context, entry, buffer_text(&first), err);
}

int links_each(struct links *links, links_visitor *visit, void *context, struct error *err)
{
    struct tour tour = {links, visit, context};
    return links->others ? listing_replay(links->others, visit_other, &tour, err) : 0;
}
