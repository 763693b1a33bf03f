#include "hsm/commit.h"

#include "base/clock.h"
#include "hsm/replay.h"

/* The time bounds the work that a kill throws away. */
enum { DUE_BYTES = 8 << 20, DUE_MS = 10 * 1000 };

static int keep_failure(struct archive *archive, struct error *err)
{
    first_error_keep(&archive->broken, err);
    return -1;
}

int commit_add(struct archive *archive, enum record_type type, const struct db_value *columns,
               struct error *err)
{
    if (first_error_get(&archive->broken, err) < 0)
        return -1;
    record_format(type, columns, &archive->pending);
    archive->position.records++;
    if (buffer_check(&archive->pending, err) < 0 ||
        (!archive->is_detached && replay_record(archive, type, columns, err) < 0))
        return keep_failure(archive, err);
    return 0;
}

int commit_add_version(struct archive *archive, const struct version *version, struct error *err)
{
    struct db_value columns[VERSION_COLUMNS + 1];
    version_to(version, columns);
    return commit_add(archive, RECORD_VERSION, columns, err);
}

int commit_add_name(struct archive *archive, struct name name, struct error *err)
{
    return commit_add(archive, RECORD_NAME,
                      DB_ARGS(db_int(name.parent), db_text(name.text), db_int(name.since),
                              db_int(name.until), db_int(name.node)),
                      err);
}

static int publish(struct archive *archive, int64_t base, struct error *err)
{
    struct position *position = &archive->position;
    struct manifest manifest = {.archive = archive->id,
                                .number = position->number + 1,
                                .base = base,
                                .time = archive->now,
                                .previous = position->seal};
    if (!*manifest.previous.text)
        manifest.previous = (struct hex128){MANIFEST_NO_SEAL};
    if (manifest_put(archive->manifests, &manifest, &archive->pending, err) < 0)
        return err->code != EEXIST
                   ? -1
                   : error_set(err, EBUSY,
                               "a second writer is using %s, and has committed first; nothing is "
                               "lost: stop one of the two, and run this again",
                               archive->config->url);
    buffer_truncate(&archive->pending, 0);
    position->number = manifest.number;
    position->seal = manifest.seal;
    position->base = base;
    position->time = archive->now;
    return replay_save_position(archive, err);
}

static int commit(struct archive *archive, int64_t base, struct error *err)
{
    if (first_error_get(&archive->broken, err) < 0)
        return -1;
    bool has_news = archive->pending.length > 0 || base != archive->position.base;
    if ((has_news && publish(archive, base, err) < 0) ||
        db_script(archive->index, "commit", err) < 0)
        return keep_failure(archive, err);
    archive->committed_ms = clock_steady_ms();
    return 0;
}

static int commit_if(struct archive *archive, bool heeds_time, struct error *err)
{
    HOLD(&archive->lock);
    bool is_due = archive->pending.length >= DUE_BYTES ||
                  (heeds_time && clock_steady_ms() - archive->committed_ms >= DUE_MS);
    return is_due && !archive->is_detached ? commit(archive, archive->position.base, err) : 0;
}

int commit_if_full(struct archive *archive, struct error *err)
{
    return commit_if(archive, false, err);
}

int commit_if_due(struct archive *archive, struct error *err)
{
    return commit_if(archive, true, err);
}

/* So that the place of the packs describes itself, should the index_url be lost. */
static int mirror(struct archive *archive, struct error *err)
{
    struct position *position = &archive->position;
    if (archive->manifests == archive->packs || position->mirrored >= position->number)
        return 0;
    if (position->mirrored < position->base)
        position->mirrored = position->base - 1;
    for (; position->mirrored < position->number; position->mirrored++) {
        AUTO_BUFFER bytes = {0};
        struct manifest_key key = manifest_key(position->mirrored + 1);
        if (store_size(archive->packs, key.text, err) >= 0)
            continue;
        if (store_get(archive->manifests, key.text, LIMIT_MANIFEST_BYTES, &bytes, err) < 0 ||
            store_put(archive->packs, key.text, &bytes, err) < 0)
            return -1;
    }
    return replay_save_position(archive, err) < 0 ? -1 : db_script(archive->index, "commit", err);
}

int commit_now(struct archive *archive, struct error *err)
{
    HOLD(&archive->lock);
    return commit(archive, archive->position.base, err) < 0 ? -1 : mirror(archive, err);
}

struct batch {
    struct archive *archive;
    enum record_type type;
};

static int add_row(void *context, const struct db_value *columns, struct error *err)
{
    const struct batch *batch = context;
    if (commit_if_due(batch->archive, err) < 0)
        return -1;
    HOLD(&batch->archive->lock);
    return commit_add(batch->archive, batch->type, columns, err);
}

int commit_rows(struct archive *archive, enum record_type type, const char *query,
                const struct db_value *args, struct error *err)
{
    return rows_each(archive->index, query, args, add_row, &(struct batch){archive, type}, err);
}

int commit_new_base(struct archive *archive, struct error *err)
{
    static const char *const queries[] = {[RECORD_TREE] = "all_trees",
                                          [RECORD_PACK] = "all_packs",
                                          [RECORD_VERSION] = "all_versions",
                                          [RECORD_NODE] = "all_nodes",
                                          [RECORD_NAME] = "all_names"};
    int64_t base = archive->position.number + 1;
    archive->position.records = 0;
    for (size_t type = 0; type < COUNT_OF(queries); type++)
        if (commit_rows(archive, (enum record_type)type, queries[type], NULL, err) < 0)
            return -1;
    HOLD(&archive->lock);
    archive->position.lost = 0;
    archive->has_bad_end = false;
    return commit(archive, base, err) < 0 ? -1 : mirror(archive, err);
}
