#include "hsm/hints.h"

#include <malloc.h>
#include <string.h>

#include "base/clock.h"
#include "catalog/scan.h"
#include "hsm/state.h"

enum { HINT_BATCH = 20000, CATALOG_PATIENCE_MS = 3000 };

struct early_scan {
    struct hsm *hsm;
    const struct strings *paths;
    struct pool *pool;
    atomic_bool is_stopping;
    bool has_succeeded;
};

struct hinting {
    struct hsm *hsm;
    struct catalog *catalog;
    struct catalog_update *updates;
    size_t count;
};

static int flush_hints(struct hinting *hinting, struct error *err)
{
    size_t count = hinting->count;
    hinting->count = 0;
    return count > 0 ? catalog_set_hsm(hinting->catalog, hinting->updates, count, err) : 0;
}

static unsigned char digit_value(char digit)
{
    return (unsigned char)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

static int hint_item(void *context, const struct catalog_item *item, struct error *err)
{
    struct hinting *hinting = context;
    const struct catalog_hsm *old = &item->hsm;
    uint32_t archive_id = (uint32_t)hinting->hsm->archive->config->id;
    AUTO_KNOWN known = {0};
    bool is_unsure;
    int state = hsm_guess_state(hinting->hsm, item, &known, &archive_id, &is_unsure, err);
    if (state < 0)
        return -1;
    if (!hsm_is_current(state) && old->state != CATALOG_NEW && old->archive_id != archive_id)
        return CATALOG_ENTER;
    struct catalog_hsm hint = {.state = (enum catalog_state)state,
                               .flags = (old->flags & ~(uint32_t)CATALOG_TOUCHED) |
                                        (is_unsure ? CATALOG_TOUCHED : 0)};
    if (state != CATALOG_NEW) {
        const char *digits = known.node.version.text;
        for (size_t i = 0; *digits; i++, digits += 2)
            hint.version[i] = (unsigned char)(digit_value(digits[0]) << 4 | digit_value(digits[1]));
        hint.archive_id = archive_id;
        hint.archived_at = known.node.since / NS_PER_SECOND;
    }
    if (hint.state != old->state || hint.flags != old->flags ||
        hint.archived_at != old->archived_at || hint.archive_id != old->archive_id ||
        memcmp(hint.version, old->version, sizeof(hint.version)) != 0)
        hinting->updates[hinting->count++] = (struct catalog_update){item->id, hint, NULL};
    return hinting->count == HINT_BATCH && flush_hints(hinting, err) < 0 ? -1 : CATALOG_ENTER;
}

static struct catalog *await_catalog(const struct catalog_config *place, struct error *err)
{
    int64_t deadline = clock_steady_ms() + CATALOG_PATIENCE_MS;
    for (int64_t pause = 10;; clock_back_off(&pause, 200)) {
        struct catalog *catalog = catalog_open(place, CATALOG_WRITE_TURN, err);
        if (catalog || err->code != EBUSY || clock_steady_ms() > deadline)
            return catalog;
    }
}

static int scan(struct hsm *hsm, struct catalog *catalog, const struct strings *paths,
                const atomic_bool *is_stopping, struct error *err)
{
    struct scan_options options = {
        .threads = hsm->mover.threads, .accepts_new_root = true, .is_stopping = is_stopping};
    return catalog_scan(catalog, hsm->fs, paths, &options, &(struct scan_totals){0}, err);
}

static int set_hints(struct hsm *hsm, struct catalog *catalog, const struct strings *paths,
                     struct error *err)
{
    AUTO_FREE struct catalog_update *updates = calloc(HINT_BATCH, sizeof(*updates));
    if (!updates)
        return error_memory(err);
    struct hinting hinting = {hsm, catalog, updates, 0};
    for (size_t i = 0; i < paths->count; i++) {
        if ((catalog_each(catalog, paths->items[i], hint_item, &hinting, err) < 0 &&
             err->code != ENOENT) ||
            catalog_forget(catalog, paths->items[i], INT64_MAX, err) < 0)
            return -1;
    }
    return flush_hints(&hinting, err);
}

static void update(struct hsm *hsm, const struct strings *paths, bool is_scanned)
{
    struct error err;
    /* What the verb's threads have freed stays theirs, and the catalog's cache would come on top.
     */
    malloc_trim(0);
    AUTO(catalog) catalog = await_catalog(&hsm->config->catalog, &err);
    if (!catalog || (!is_scanned && scan(hsm, catalog, paths, NULL, &err) < 0) ||
        set_hints(hsm, catalog, paths, &err) < 0)
        report(&hsm->warnings, "the catalog was not brought up to date: %s", err.text);
}

void hsm_update_catalog(struct hsm *hsm, const struct strings *paths)
{
    update(hsm, paths, false);
}

static void run_early(void *task)
{
    struct early_scan *early = task;
    struct error ignored;
    AUTO(catalog) catalog =
        catalog_open(&early->hsm->config->catalog, CATALOG_WRITE_IF_FREE, &ignored);
    early->has_succeeded =
        catalog && scan(early->hsm, catalog, early->paths, &early->is_stopping, &ignored) == 0;
}

struct early_scan *early_scan_begin(struct hsm *hsm, const struct strings *paths, struct error *err)
{
    AUTO(early_scan) early = malloc(sizeof(*early));
    if (!early) {
        error_memory(err);
        return NULL;
    }
    *early = (struct early_scan){hsm, paths, .pool = pool_create(1, err)};
    if (!early->pool)
        return NULL;
    pool_submit(early->pool, run_early, early);
    return TAKE(early);
}

void early_scan_finish(struct early_scan *early)
{
    pool_drain(early->pool);
    update(early->hsm, early->paths, early->has_succeeded);
}

void early_scan_close(struct early_scan *early)
{
    early->is_stopping = true;
    cleanup_pool(&early->pool);
    free(early);
}
