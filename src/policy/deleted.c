#include "policy/deleted.h"

#include "base/clock.h"
#include "base/path.h"
#include "catalog/unrecorded.h"
#include "hsm/commit.h"
#include "hsm/names.h"

int deleted_look(struct archive *archive, const struct candidate *candidate,
                 struct subject *subject, struct error *err)
{
    AUTO_KNOWN known = {0};
    struct catalog_item *item = &subject->item;
    const char *path = item->entry.path;
    struct name name = {.parent = candidate->directory, .text = path_name(path)};
    int found = names_last(archive, &name, candidate->named_at, err);
    if (found <= 0 || name.since != candidate->named_at || name.until == 0)
        return found < 0 ? -1 : 0;
    int is_named = names_is_named(archive, name.node, err);
    if (is_named != 0)
        return is_named < 0 ? -1 : 0;
    if ((found = names_node_at(archive, name.node, LATEST, &known, err)) <= 0)
        return found;
    char *rest;
    item->id.high = strtoull(known.node.file.text, &rest, 16);
    item->id.low = strtoull(rest + (*rest == ':'), NULL, 16);
    item->entry = known.node.entry;
    item->entry.path = path;
    item->entry.target = "";
    item->entry.ctime = (struct timespec){known.node.since / NS_PER_SECOND, 0};
    item->hsm = (struct catalog_hsm){.state = CATALOG_ARCHIVED,
                                     .archive_id = (uint32_t)archive->config->id,
                                     .archived_at = known.node.since / NS_PER_SECOND};
    subject->removed_at = name.until;
    subject->now = clock_wall_ns();
    /* A directory's name is the way to those below it, which may be kept for longer. */
    return !S_ISDIR(item->entry.mode);
}

struct listing {
    struct engine *engine;
    struct archive *archive;
    struct catalog *catalog;
    deleted_visitor *visit;
    void *context;
};

static int visit_name(void *context, const struct db_value *columns, struct error *err)
{
    const struct listing *listing = context;
    struct candidate candidate = {.archive_id = listing->archive->config->id,
                                  .directory = columns[0].number,
                                  .named_at = columns[2].number};
    bool stands;
    AUTO_FREE char *above = names_path_of(listing->archive, candidate.directory, &stands, err);
    AUTO_FREE char *path = above ? path_join(above, columns[1].bytes, err) : NULL;
    struct subject subject = {listing->engine, {.entry = {.path = path}}, .dir = -1};
    int found = path ? deleted_look(listing->archive, &candidate, &subject, err) : -1;
    if (found <= 0)
        return found;
    int has_moved = catalog_has(listing->catalog, subject.item.id, err);
    if (has_moved != 0)
        return has_moved < 0 ? -1 : 0;
    return listing->visit(listing->context, &subject, &candidate, err);
}

int deleted_each(struct engine *engine, struct catalog *catalog, deleted_visitor *visit,
                 void *context, struct error *err)
{
    if (engine_open_readers(engine, err) < 0)
        return -1;
    for (size_t i = 0; i < engine->reader_count; i++) {
        struct listing listing = {engine, engine->readers[i].archive, catalog, visit, context};
        if (rows_each(listing.archive->index, "expired_names", DB_ARGS(db_int(LATEST)), visit_name,
                      &listing, err) < 0)
            return -1;
    }
    return 0;
}

int deleted_drop(struct archive *archive, const struct candidate *candidate, const char *path,
                 struct error *err)
{
    HOLD(&archive->lock);
    return commit_add(archive, RECORD_DROP_NAME,
                      DB_ARGS(db_int(candidate->directory), db_text(path_name(path)),
                              db_int(candidate->named_at)),
                      err);
}

struct archive *deleted_archive(struct engine *engine, const struct candidate *candidate,
                                struct error *err)
{
    if (engine_open_readers(engine, err) < 0)
        return NULL;
    struct hsm *reader = engine->readers;
    while (reader->archive->config->id != candidate->archive_id)
        reader++;
    return reader->archive;
}
