#include "hsm/fetch.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "hsm/layout.h"

enum {
    RUN_BYTES = 4 << 20,
    RUN_ROW_BYTES = 120 << 10, /* hundreds of runs wait for a thread, each with its rows */
    GAP_BYTES = 256 << 10,
    SMALL_MEMBER_BYTES = 2 * PART_BYTES,
    RECALL_BATCH = 1000,
};

/* A store of adopted files, or an object, for as long as runs use it. */
struct origin {
    atomic_int references;
    char *name;
    struct origin *within; /* the store of an object; NULL for the archive's own */
    struct store *store;
    struct download *download;
    struct first_error failure;
};

struct fetching {
    const struct fetch *fetch;
    struct pool *pool;
    struct origin *source;
    struct origin *object;
    struct run *run;
    struct first_error failure;
};

/* Neighbours in one object. */
struct run {
    struct fetching *fetching;
    struct origin *object;
    int64_t end;
    bool is_small; /* it is read at once */
    struct buffer rows;
    struct stretch stretch;
};

static void origin_release(struct origin *origin)
{
    if (!origin || --origin->references > 0)
        return;
    cleanup_download(&origin->download);
    cleanup_store(&origin->store);
    origin_release(origin->within);
    free(origin->name);
    free(origin);
}

/* Puts a new one in *slot. */
static int origin_replace(struct origin **slot, const char *name, struct origin *within,
                          struct error *err)
{
    origin_release(*slot);
    if (!(*slot = calloc(1, sizeof(**slot))))
        return error_memory(err);
    (*slot)->references = 1;
    (*slot)->within = within;
    if (within)
        within->references++;
    return text_replace(&(*slot)->name, name, err);
}

static int take_row(void *context, const struct db_value *columns, struct error *err)
{
    struct run *run = context;
    const struct fetch *fetch = run->fetching->fetch;
    struct fetched fetched = {version_from(columns), columns + VERSION_COLUMNS, &run->stretch};
    return run->fetching->failure.claimed ? 0 : fetch->take(fetch->context, &fetched, err);
}

static int read_run(struct run *run, struct error *err)
{
    static const struct error unread = {.code = EINVAL, .text = "its data was not asked for"};
    struct stretch *stretch = &run->stretch;
    struct error failure;
    size_t length = run->is_small ? (size_t)(run->end - stretch->start) : 0;
    AUTO_LOAN loan = budget_borrow(&stretch->hsm->budget, length);
    AUTO_FREE char *bytes = malloc(length + 1);
    if (!bytes)
        return error_memory(err);
    stretch->has_loan = run->is_small;
    /* Where a pack is cut short, the members before the cut are still read, one by one. */
    if (run->fetching->fetch->reads_nothing)
        stretch->failure = &unread;
    else if (!stretch->download)
        stretch->failure = &run->object->within->failure.error;
    else if (download_read(stretch->download, bytes, length, stretch->start, &failure) == 0)
        stretch->bytes = run->is_small ? bytes : NULL;
    else if (failure.code != ENODATA && failure.code != EIO)
        stretch->failure = &failure;
    int result = rows_visit(&run->rows, take_row, run, err);
    *stretch = (struct stretch){0};
    return result;
}

static void do_run(void *task)
{
    AUTO_FREE struct run *run = task;
    struct error err;
    if (!run->fetching->failure.claimed && read_run(run, &err) < 0)
        first_error_keep(&run->fetching->failure, &err);
    origin_release(run->object);
    buffer_free(&run->rows);
}

static void start_run(struct fetching *fetching)
{
    if (fetching->run)
        pool_submit(fetching->pool, do_run, TAKE(fetching->run));
}

static int turn_to(struct fetching *fetching, const struct version *version, struct error *err)
{
    struct archive *archive = fetching->fetch->hsm->archive;
    bool is_same_source = fetching->source && strcmp(fetching->source->name, version->source) == 0;
    if (is_same_source && strcmp(fetching->object->name, version->key) == 0)
        return 0;
    start_run(fetching);
    if (!is_same_source && origin_replace(&fetching->source, version->source, NULL, err) < 0)
        return -1;
    struct origin *source = fetching->source;
    if (!is_same_source && *source->name && !fetching->fetch->reads_nothing &&
        !(source->store = store_open(source->name, archive->config, false, err)))
        first_error_keep(&source->failure, err);
    if (origin_replace(&fetching->object, version->key, source, err) < 0)
        return -1;
    if (source->failure.claimed)
        return 0;
    fetching->object->download =
        download_open(source->store ? source->store : archive->packs, version->key, err);
    return fetching->object->download ? 0 : -1;
}

static int add_row(void *context, const struct db_value *columns, struct error *err)
{
    struct fetching *fetching = context;
    struct version version = version_from(columns);
    if (fetching->failure.claimed)
        return error_set(err, ECANCELED, "it was stopped");
    if (turn_to(fetching, &version, err) < 0)
        return -1;
    struct run *run = fetching->run;
    bool is_small =
        version.end >= version.start && version.end - version.start <= SMALL_MEMBER_BYTES;
    if (run && (!run->is_small || !is_small || version.start - run->end > GAP_BYTES ||
                version.end - run->stretch.start > RUN_BYTES || run->rows.length > RUN_ROW_BYTES))
        start_run(fetching);
    if (!fetching->run) {
        if (!(run = fetching->run = malloc(sizeof(*run))))
            return error_memory(err);
        *run = (struct run){
            fetching, fetching->object, .is_small = is_small,
            .stretch = {fetching->fetch->hsm, fetching->object->download, .start = version.start}};
        run->object->references++;
    }
    run->end = MAX(run->end, version.end);
    return rows_add(&run->rows, columns, err);
}

struct recall {
    struct store *store;
    struct strings keys;
};

static int recall_batch(struct recall *recall, struct error *err)
{
    int result = recall->keys.count > 0 ? store_recall(recall->store, &recall->keys, err) : 0;
    strings_free(&recall->keys);
    recall->keys = (struct strings){0};
    return result;
}

static int add_to_recall(void *context, const struct db_value *columns, struct error *err)
{
    struct recall *recall = context;
    struct strings *keys = &recall->keys;
    struct version version = version_from(columns);
    if (*version.source ||
        (keys->count > 0 && strcmp(keys->items[keys->count - 1], version.key) == 0))
        return 0;
    if (keys->count == RECALL_BATCH && recall_batch(recall, err) < 0)
        return -1;
    return strings_add(keys, version.key, err);
}

int fetch_recall(const struct fetch *fetch, struct error *err)
{
    struct archive *archive = fetch->hsm->archive;
    if (!archive->config->offline || fetch->reads_nothing)
        return 0;
    struct recall recall = {.store = archive->packs};
    int result = rows_each(archive->index, fetch->query, fetch->args, add_to_recall, &recall, err);
    result = result < 0 ? -1 : recall_batch(&recall, err);
    strings_free(&recall.keys);
    return result;
}

int fetch_all(const struct fetch *fetch, struct error *err)
{
    struct archive *archive = fetch->hsm->archive;
    if (fetch_recall(fetch, err) < 0)
        return -1;
    AUTO(pool) pool = pool_create(fetch->threads, err);
    struct fetching fetching = {.fetch = fetch, .pool = pool};
    if (!pool)
        return -1;
    if (rows_each(archive->index, fetch->query, fetch->args, add_row, &fetching, err) < 0)
        first_error_keep(&fetching.failure, err);
    start_run(&fetching);
    pool_drain(pool);
    origin_release(fetching.object);
    origin_release(fetching.source);
    return first_error_get(&fetching.failure, err);
}
