#include "policy/outline.h"

#include "base/clock.h"
#include "catalog/unrecorded.h"
#include "hsm/hints.h"
#include "hsm/names.h"
#include "hsm/save.h"
#include "hsm/state.h"
#include "policy/lineup.h"
#include "policy/nameless.h"

enum { HINTS_AT_ONCE = 4096 };

/* In a candidate's flags; its first_seen is the ctime that the catalog had. */
enum reach { ONE_FILE, ONE_DIRECTORY, WHOLE_TREE };

struct outline {
    struct engine *engine;
    const struct archive_config *archive;
    struct db *waiting;
    struct db *recorded;
    struct db *to_search; /* the directories among those, for names that they lack */
    bool *lacks_names;    /* some archive still does, so the directories must come up again */
    int64_t last_departure;
};

/* A directory that the archive has given up for deleted has lost the names below it too. */
static int reach_of(struct archive *archive, const struct catalog_item *item, struct error *err)
{
    AUTO_KNOWN known = {0};
    if (!S_ISDIR(item->entry.mode))
        return ONE_FILE;
    int found = *item->entry.path ? names_node_of(archive, item->id, &known, err) : 0;
    int is_named = found > 0 ? names_is_named(archive, known.node.id, err) : 1;
    return found < 0 || is_named < 0 ? -1 : is_named ? ONE_DIRECTORY : WHOLE_TREE;
}

static int enlist(struct outline *outline, const struct catalog_item *item, enum reach reach,
                  struct error *err)
{
    struct candidate candidate = {
        .id = item->id, .first_seen = entry_time_ns(item->entry.ctime), .flags = reach};
    return lineup_add(outline->waiting, item->entry.path, &candidate, err);
}

static int enlist_nameless(void *outline, const struct catalog_item *item, struct error *err)
{
    return enlist(outline, item, S_ISDIR(item->entry.mode) ? ONE_DIRECTORY : ONE_FILE, err);
}

static int enlist_unrecorded(void *context, const struct catalog_item *item, struct error *err)
{
    struct outline *outline = context;
    struct engine *engine = outline->engine;
    if (!S_ISDIR(item->entry.mode) && item->hsm.archive_id != outline->archive->id)
        return 0;
    if (!engine->writer.archive &&
        engine_open_writer(engine, outline->archive, engine->setup.problems, err) < 0)
        return -1;
    int reach = reach_of(engine->writer.archive, item, err);
    return reach < 0 ? -1 : enlist(outline, item, reach, err);
}

static int note_departure(void *context, const struct catalog_departure *departure,
                          struct error *err)
{
    ((struct outline *)context)->last_departure = departure->serial;
    return 0;
}

static int find_work(struct outline *outline, struct error *err)
{
    const struct config *config = outline->engine->setup.config;
    AUTO(catalog) catalog = catalog_open(&config->catalog, CATALOG_READ, err);
    if (!catalog || catalog_departures(catalog, note_departure, outline, err) < 0)
        return -1;
    return catalog_unrecorded(catalog, enlist_unrecorded, outline, err);
}

/* All in one saving, so that what has moved is never taken for deleted. */
static int record_all(struct outline *outline, struct error *err)
{
    struct hsm *hsm = &outline->engine->writer;
    struct save_totals totals = {0};
    AUTO(saving) saving = saving_begin(hsm, NULL, &totals, err);
    AUTO_BUFFER path = {0};
    struct candidate next;
    int found = saving ? 1 : -1;
    while (found > 0 && (found = lineup_take(outline->waiting, INT64_MAX, &path, &next, err)) > 0) {
        int64_t failed = hsm->failed;
        if (engine_is_stopping(outline->engine))
            return error_set(err, ECANCELED, "it was stopped");
        saving_add_if_there(saving, buffer_text(&path), next.flags != ONE_DIRECTORY);
        if (hsm->failed == failed &&
            (lineup_add(outline->recorded, buffer_text(&path), &next, err) < 0 ||
             (next.flags == ONE_DIRECTORY &&
              lineup_add(outline->to_search, buffer_text(&path), &next, err) < 0)))
            return -1;
    }
    return found < 0 ? -1 : saving_finish(saving, err);
}

static int record_with_nameless(struct outline *outline, struct error *err)
{
    struct nameless nameless = {outline->engine, outline->archive, enlist_nameless, outline};
    int has_found =
        record_all(outline, err) < 0 ? -1 : nameless_find(&nameless, outline->to_search, err);
    int64_t failed = outline->engine->writer.failed;
    int result = has_found <= 0 ? has_found : record_all(outline, err);
    *outline->lacks_names |= outline->engine->writer.failed > failed;
    return result;
}

struct hinting {
    const struct candidate *candidate;
    struct catalog_hsm hint;
    struct buffer updates;
};

/* One that has changed again keeps its hint, and so comes up in the next run. */
static int hint_directory(void *context, const struct catalog_item *item, struct error *err)
{
    struct hinting *hinting = context;
    if (fs_id_equal(item->id, hinting->candidate->id) &&
        entry_time_ns(item->entry.ctime) == hinting->candidate->first_seen)
        buffer_add(&hinting->updates, &(struct catalog_update){item->id, hinting->hint, NULL},
                   sizeof(struct catalog_update));
    return buffer_check(&hinting->updates, err);
}

/* Returns 1 if there may be more. Adds to `files` those whose hints the index must give. */
static int hint_some(struct outline *outline, struct strings *files, struct error *err)
{
    const struct config *config = outline->engine->setup.config;
    AUTO(catalog) catalog = catalog_open(&config->catalog, CATALOG_WRITE_TURN, err);
    AUTO_BUFFER path = {0};
    struct candidate next;
    struct hinting hinting = {&next, .hint = {.state = CATALOG_ARCHIVED,
                                              .archive_id = (uint32_t)outline->archive->id,
                                              .archived_at = clock_wall_ns() / NS_PER_SECOND}};
    /* Every archive has the directories, so their hints wait until each has all their names. */
    bool are_all_whole = !outline->archive->next && !*outline->lacks_names;
    int found = catalog ? 1 : -1;
    for (int i = 0; found > 0 && i < HINTS_AT_ONCE; i++) {
        if ((found = lineup_take(outline->recorded, INT64_MAX, &path, &next, err)) <= 0)
            break;
        if (next.flags == ONE_FILE ? strings_add(files, buffer_text(&path), err) < 0
                                   : are_all_whole && catalog_at(catalog, buffer_text(&path),
                                                                 hint_directory, &hinting, err) < 0)
            found = -1;
    }
    if (found >= 0 &&
        (catalog_set_hsm(catalog, (const void *)hinting.updates.data,
                         hinting.updates.length / sizeof(struct catalog_update), err) < 0 ||
         (are_all_whole && catalog_forget(catalog, "", outline->last_departure, err) < 0)))
        found = -1;
    buffer_free(&hinting.updates);
    return found;
}

static int record_in(struct engine *engine, const struct archive_config *archive, int64_t *failed,
                     bool *lacks_names, struct error *err)
{
    AUTO(db) waiting = lineup_create(err);
    AUTO(db) recorded = waiting ? lineup_create(err) : NULL;
    AUTO(db) to_search = recorded ? lineup_create(err) : NULL;
    struct outline outline = {engine, archive, waiting, recorded, to_search, lacks_names, 0};
    if (!to_search || find_work(&outline, err) < 0)
        return -1;
    if (!engine->writer.archive)
        return 0;
    int has_more = record_with_nameless(&outline, err) < 0 ? -1 : 1;
    *failed += engine->writer.failed;
    while (has_more > 0) {
        AUTO_STRINGS files = {0};
        if ((has_more = hint_some(&outline, &files, err)) >= 0 && files.count > 0)
            hsm_update_catalog(&engine->writer, &files);
    }
    return has_more;
}

int outline_record(struct engine *engine, int64_t *failed, struct error *err)
{
    bool lacks_names = false;
    for (const struct archive_config *at = engine->setup.config->archives; at; at = at->next) {
        int result = record_in(engine, at, failed, &lacks_names, err);
        hsm_close(&engine->writer);
        if (result < 0)
            return -1;
    }
    return 0;
}
