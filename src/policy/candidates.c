#include "policy/candidates.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/path.h"
#include "catalog/atimes.h"
#include "policy/bounds.h"
#include "policy/deleted.h"

enum { FIRST_WINDOW = 256, WINDOW_GROWTH = 4, LARGEST_WINDOW = 16384 };
/* An entry in a window costs about as much as this many in a pass over the whole catalog. */
enum { WINDOW_COST = 100 };

static bool takes_oldest_first(const struct policy *policy)
{
    return policy->role != ROLE_REMOVED && policy->order.by && !policy->order.is_descending &&
           policy->order.by->attribute == ATTRIBUTE_LAST_ACCESS;
}

int candidates_prepare(const struct config *config, const struct policy *policy, struct error *err)
{
    if (!takes_oldest_first(policy))
        return 0;
    int is_made = atimes_index(&config->catalog, err);
    return is_made < 0 ? error_wrap(err, "cannot index the access times") : is_made;
}

struct search {
    struct candidates *candidates;
    struct catalog *catalog;
    int64_t offered;
};

static int offer(void *context, struct subject *subject, struct candidate *candidate,
                 struct error *err)
{
    struct search *search = context;
    const struct choice *choice = search->candidates->choice;
    struct verdict verdict;
    if (engine_is_stopping(choice->engine))
        return error_set(err, ECANCELED, "it was stopped");
    int is_wanted = choose_is_wanted(choice, subject, err);
    if (is_wanted <= 0)
        return is_wanted;
    if (judge_policy(subject, choice->policy, &verdict, err) < 0)
        return -1;
    if (verdict.kind != VERDICT_ACT && verdict.kind != VERDICT_UNKNOWN)
        return 0;
    if (choose_rank(choice, subject, &candidate->rank, err) < 0)
        return -1;
    search->offered++;
    return lineup_add(choice->lineup, subject->item.entry.path, candidate, err);
}

static int offer_item(void *context, const struct catalog_item *item, struct error *err)
{
    struct search *search = context;
    const struct choice *choice = search->candidates->choice;
    /* It may be this run's own work. */
    if (search->candidates->has_begun && entry_time_ns(item->entry.ctime) > search->candidates->now)
        return CATALOG_ENTER;
    struct subject subject = {choice->engine, *item, search->candidates->now, search->catalog,
                              .dir = -1};
    struct candidate candidate = {.id = item->id,
                                  .parent = item->parent,
                                  .first_seen = item->first_seen,
                                  .archived_at = item->hsm.archived_at,
                                  .flags = item->hsm.flags,
                                  .state = item->hsm.state,
                                  .charge = choose_charge(choice, &item->entry)};
    return offer(search, &subject, &candidate, err) < 0 ? -1 : CATALOG_ENTER;
}

/* Of all that has not been read yet. */
static struct bounds bounds_of_rest(const struct candidates *candidates)
{
    const struct choice *choice = candidates->choice;
    const struct goal *goal = choice->goal;
    struct bounds bounds = bounds_of(choice->engine, choice->policy, candidates->now);
    if (usage_is_of_owner(goal))
        bounds_require(&bounds, goal->kind == TRIGGER_USER ? BY_UID : BY_GID, goal->id, goal->id);
    if (path_below(bounds.tree, choice->tree) && strlen(choice->tree) < sizeof(bounds.tree))
        snprintf(bounds.tree, sizeof(bounds.tree), "%s", choice->tree);
    bounds_require(&bounds, BY_ATIME, candidates->next_atime, INT64_MAX);
    return bounds;
}

/* Returns 1 if a window is likely to cost less than reading all the rest. */
static int window_pays(const struct search *search, const struct bounds *bounds, struct error *err)
{
    uint64_t entries;
    if (search->candidates->window_size == 0)
        return 0;
    if (catalog_count_below(search->catalog, bounds->tree, &entries, err) < 0)
        return -1;
    if ((uint64_t)search->candidates->wasted * WINDOW_COST >= entries)
        return 0;
    return atimes_are_indexed(search->catalog, err);
}

static int read_window(struct search *search, struct bounds *bounds, struct error *err)
{
    struct candidates *candidates = search->candidates;
    const struct catalog_range rest = bounds->ranges[BY_ATIME];
    int64_t size = candidates->window_size;
    int64_t end = INT64_MAX;
    for (enum catalog_state state = 0; state < CATALOG_STATES; state++)
        if (bounds->states >> state & 1 &&
            atimes_narrow(search->catalog, state, rest.least, size, &end, err) < 0)
            return -1;
    bool is_last = end == INT64_MAX || end > rest.most;
    if (!is_last && end > rest.least)
        bounds_require(bounds, BY_ATIME, rest.least, end - 1);
    bounds->uses_atime_index = true;
    /* It is empty if more than `size` entries have its first atime. */
    if ((is_last || end > rest.least) &&
        bounds_search(bounds, search->catalog, offer_item, search, err) < 0)
        return -1;
    candidates->next_atime = end;
    candidates->wasted += MAX(size - search->offered, 0);
    candidates->window_size = is_last ? 0 : MIN(size * WINDOW_GROWTH, LARGEST_WINDOW);
    return 0;
}

static int check_root(void *context, const struct catalog_item *item, struct error *err)
{
    const struct fs *fs = context;
    struct fs_file root;
    if (fs_examine(fs, fs_root(fs), "", &root) < 0)
        return error_sys(err, "cannot examine %s", fs_path(fs));
    if (!fs_id_equal(root.id, item->id))
        return error_set(err, ESTALE,
                         "%s is not the directory that the catalog knows; is it mounted?",
                         fs_path(fs));
    return 0;
}

static struct catalog *open_catalog(struct engine *engine, struct error *err)
{
    AUTO(catalog) catalog = catalog_open(&engine->setup.config->catalog, CATALOG_READ, err);
    return catalog && catalog_at(catalog, "", check_root, engine->fs, err) >= 0 ? TAKE(catalog)
                                                                                : NULL;
}

/* Adds the next window to the lineup, or else all the rest. */
static int read_on(struct candidates *candidates, struct catalog *catalog, struct error *err)
{
    const struct choice *choice = candidates->choice;
    struct search search = {candidates, catalog, 0};
    if (choice->policy->role == ROLE_REMOVED)
        return deleted_each(choice->engine, catalog, offer, &search, err);
    struct bounds bounds = bounds_of_rest(candidates);
    int pays = window_pays(&search, &bounds, err);
    if (pays != 0)
        return pays < 0 ? -1 : read_window(&search, &bounds, err);
    candidates->window_size = 0;
    return bounds_search(&bounds, catalog, offer_item, &search, err);
}

static bool suits_windows(const struct choice *choice, bool is_limited)
{
    bool has_marks = choice->goal && choice->goal->has_marks;
    /* An owner is credited with each candidate that turns out to be gone. One that left the catalog
     * before its window was read would not be met, and a live file would go in its place. */
    if (has_marks && choose_has_charges(choice))
        return false;
    return (has_marks || is_limited) && takes_oldest_first(choice->policy);
}

int candidates_begin(struct candidates *candidates, const struct choice *choice, bool is_limited,
                     struct error *err)
{
    struct engine *engine = choice->engine;
    bool wants_windows = suits_windows(choice, is_limited);
    *candidates = (struct candidates){choice, clock_wall_ns(), INT64_MIN,
                                      .window_size = wants_windows ? FIRST_WINDOW : 0};
    /* Without the index the run is only slower. A later one will try again. */
    if (wants_windows && !engine->setup.is_dry &&
        candidates_prepare(engine->setup.config, choice->policy, err) < 0 && err->code != EBUSY &&
        err->code != ENOENT)
        report(&engine->setup.warnings, "%s", err->text);
    AUTO(catalog) catalog = open_catalog(engine, err);
    if (!catalog || lineup_clear(choice->lineup, err) < 0 ||
        (!engine->setup.is_dry &&
         marks_prune(engine->marks[choice->policy->index], catalog, err) < 0))
        return -1;
    return read_on(candidates, catalog, err);
}

int candidates_take(struct candidates *candidates, struct deed *deed, struct error *err)
{
    const struct choice *choice = candidates->choice;
    candidates->has_begun = true;
    while (candidates->window_size > 0) {
        int64_t end = entry_time_ns((struct timespec){candidates->next_atime, 0});
        int found = lineup_take(choice->lineup, end - 1, &deed->path, &deed->candidate, err);
        if (found != 0)
            return found;
        AUTO(catalog) catalog = open_catalog(choice->engine, err);
        if (!catalog || read_on(candidates, catalog, err) < 0)
            return -1;
    }
    return lineup_take(choice->lineup, INT64_MAX, &deed->path, &deed->candidate, err);
}
