#include "hsm/expire.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "fs/guard.h"
#include "hsm/commit.h"
#include "hsm/fetch.h"
#include "hsm/names.h"
#include "hsm/packer.h"
#include "hsm/released.h"
#include "hsm/save.h"
#include "hsm/sight.h"
#include "hsm/upkeep.h"

/* Replaying fewer records than this takes no time worth saving. */
enum { SHORT_LOG = 100000 };

struct expiry {
    struct hsm *hsm;
    struct archive *archive;
    struct expire_totals *totals;
    int64_t budget;
};

static int64_t time_before(const struct archive *archive, int64_t ms)
{
    /* The archive's time stays ahead once a clock has been. */
    int64_t now = MIN(archive->now, clock_wall_ns());
    return ms > now / NS_PER_MS ? 0 : now - ms * NS_PER_MS;
}

static int spare_if_known(void *context, const struct walk_item *item, struct fs_id id,
                          struct error *err)
{
    struct archive *archive = context;
    AUTO_KNOWN known = {0};
    int found = S_ISREG(item->entry.mode) ? names_node_of(archive, id, &known, err) : 0;
    return found <= 0
               ? found
               : db_run(archive->index, "spare",
                        DB_ARGS(db_int(known.node.id), db_text(item->entry.path)), NULL, NULL, err);
}

static int save_path(void *saving, const struct db_value *columns, struct error *err)
{
    saving_add(saving, columns[0].bytes);
    return 0;
}

/* The files that the walk has met get their names back, or nothing could bring them back. */
static int spare_live_files(struct hsm *hsm, struct error *err)
{
    struct db *index = hsm->archive->index;
    struct save_totals totals = {0};
    AUTO(saving) saving = saving_begin(hsm, NULL, &totals, err);
    if (!saving || sight_walk(hsm, "", spare_if_known, hsm->archive, err) < 0 ||
        db_run(index, "unmark_spared", NULL, NULL, NULL, err) < 0 ||
        rows_each(index, "spared_paths", NULL, save_path, saving, err) < 0)
        return -1;
    return saving_finish(saving, err);
}

/* A file may have been moved to a part of the tree that has not been archived since. And one that
 * took another's name and content may have been released with no record of its own. */
static int drop_unneeded(struct hsm *hsm, struct error *err)
{
    struct archive *archive = hsm->archive;
    bool has_markers = guard_was_used(fs_root(hsm->fs));
    if (db_run(archive->index, "mark_nameless", NULL, NULL, NULL, err) < 0)
        return -1;
    int has_data = db_run(archive->index, "any_marked_data", NULL, NULL, NULL, err);
    if (has_data == 0 && has_markers)
        has_data = db_run(archive->index, "unused_versions", NULL, NULL, NULL, err);
    if (has_data < 0 ||
        (has_data && (spare_live_files(hsm, err) < 0 || released_spare(hsm, err) < 0)))
        return -1;
    if (hsm->failed > 0)
        report(&hsm->problems, "the data of deleted files is kept, as they may be in what could "
                               "not be read");
    else if (commit_rows(archive, RECORD_DROP_NODE, "marked_states", NULL, err) < 0)
        return -1;
    return hsm->failed > 0 && has_markers
               ? 0
               : commit_rows(archive, RECORD_DROP_VERSION, "unused_versions", NULL, err);
}

static int drop_records(struct expiry *expiry, struct error *err)
{
    struct archive *archive = expiry->archive;
    const struct db_value *cutoff = DB_ARGS(db_int(time_before(archive, archive->config->keep)));
    int64_t before = 0;
    int64_t after = 0;
    if (names_end_orphans(archive, err) < 0 ||
        db_run(archive->index, "count_versions", NULL, db_take_int, &before, err) < 0 ||
        commit_rows(archive, RECORD_DROP_NAME, "expired_names", cutoff, err) < 0 ||
        commit_rows(archive, RECORD_DROP_NODE, "expired_states", cutoff, err) < 0 ||
        drop_unneeded(expiry->hsm, err) < 0 ||
        db_run(archive->index, "count_versions", NULL, db_take_int, &after, err) < 0)
        return -1;
    expiry->totals->expired = before - after;
    return 0;
}

static int choose_pack(void *context, const struct db_value *columns, struct error *err)
{
    struct expiry *expiry = context;
    if (columns[1].number > expiry->budget)
        return 0;
    expiry->budget -= columns[1].number;
    return db_run(expiry->archive->index, "choose", DB_ARGS(columns[0]), NULL, NULL, err);
}

/* No record says to which pack a retired one's versions went, and a run may have been killed
 * between the two. So every pack that was made by then must be confirmed. */
struct confirming {
    struct archive *archive;
    int64_t due;   /* packs that were retired by then are to be deleted */
    int64_t until; /* the last time that one of them was retired */
    int64_t since; /* packs that were made before this are confirmed already */
};

static bool is_due(const struct confirming *confirming, int64_t retired)
{
    return retired > 0 && retired <= confirming->due;
}

static int find_until(void *context, const struct db_value *columns, struct error *err)
{
    struct confirming *confirming = context;
    if (is_due(confirming, columns[3].number))
        confirming->until = MAX(confirming->until, columns[3].number);
    return 0;
}

static int confirm_pack(void *context, const struct db_value *columns, struct error *err)
{
    const struct confirming *confirming = context;
    int64_t created = columns[2].number;
    if (created < confirming->since || created > confirming->until ||
        is_due(confirming, columns[3].number))
        return 0;
    int is_safe = store_confirm(confirming->archive->packs, columns[0].bytes, err);
    if (is_safe == 0)
        error_set(err, EINPROGRESS, "no pack is deleted until confirm_command accepts %s",
                  (const char *)columns[0].bytes);
    return is_safe > 0 ? 0 : -1;
}

/* A file beside the index saves asking about the same packs in every run. */
static int confirm_successors(struct archive *archive, int64_t due, struct error *err)
{
    struct confirming confirming = {archive, due, .since = 1};
    AUTO_BUFFER text = {0};
    AUTO_FREE char *name = text_format(err, "%s.confirmed", archive->id.text);
    if (!name || rows_each(archive->index, "all_packs", NULL, find_until, &confirming, err) < 0)
        return -1;
    if (file_read(archive->dir, name, sizeof(struct hex128), &text, err) < 0 ||
        !text_to_number(buffer_text(&text), INT64_MAX, &confirming.since))
        confirming.since = 1;
    if (confirming.until < confirming.since)
        return 0;
    if (rows_each(archive->index, "all_packs", NULL, confirm_pack, &confirming, err) < 0)
        return -1;
    buffer_truncate(&text, 0);
    buffer_printf(&text, "%" PRId64, confirming.until);
    return file_replace(archive->dir, name, &text, 0600, FILE_ATOMIC, err);
}

/* One object that is locked or refused must not keep the room of all the others. */
static int go_on(struct hsm *hsm, const struct error *err)
{
    if (fetch_is_fatal(err))
        return -1;
    hsm->failed++;
    report(&hsm->problems, "%s", err->text);
    return 0;
}

static int delete_pack(void *context, const struct db_value *columns, struct error *err)
{
    struct expiry *expiry = context;
    struct archive *archive = expiry->archive;
    if (packer_is_key(columns[0].bytes) && store_remove(archive->packs, columns[0].bytes, err) < 0)
        return go_on(expiry->hsm, err);
    expiry->totals->deleted_packs++;
    expiry->totals->deleted_bytes +=
        MIN(columns[1].number, INT64_MAX - expiry->totals->deleted_bytes);
    HOLD(&archive->lock);
    return commit_add(archive, RECORD_DROP_PACK, DB_ARGS(columns[0]), err);
}

static int delete_packs(struct expiry *expiry, struct error *err)
{
    struct archive *archive = expiry->archive;
    int64_t due = time_before(archive, archive->config->grace);
    if (upkeep_retire_empty(expiry->hsm, err) < 0 || commit_now(archive, err) < 0)
        return -1;
    if (archive->config->confirm_command && confirm_successors(archive, due, err) < 0) {
        if (err->code == EINPROGRESS)
            report(&archive->warnings, "%s", err->text);
        return err->code == EINPROGRESS ? 0 : -1;
    }
    return rows_each(archive->index, "packs_to_delete", DB_ARGS(db_int(due)), delete_pack, expiry,
                     err);
}

static int tidy(struct hsm *hsm, struct store *store, const char *folder, struct error *err)
{
    int64_t before = time_before(hsm->archive, hsm->archive->config->grace) / NS_PER_SECOND;
    return store_tidy(store, folder, before, err) < 0 ? go_on(hsm, err) : 0;
}

static int clear_leftovers(struct expiry *expiry, struct error *err)
{
    struct hsm *hsm = expiry->hsm;
    struct archive *archive = expiry->archive;
    if (tidy(hsm, archive->packs, PACK_FOLDER, err) < 0 ||
        tidy(hsm, archive->packs, MANIFEST_FOLDER, err) < 0 ||
        (archive->manifests != archive->packs &&
         tidy(hsm, archive->manifests, MANIFEST_FOLDER, err) < 0) ||
        upkeep_list_packs(hsm, err) < 0)
        return -1;
    return commit_rows(archive, RECORD_PACK, "stray_packs", DB_ARGS(db_int(archive->now)), err);
}

static int shorten_log(struct archive *archive, struct error *err)
{
    int64_t rows = 0;
    if (archive->position.records < SHORT_LOG)
        return 0;
    if (db_run(archive->index, "count_rows", NULL, db_take_int, &rows, err) < 0)
        return -1;
    return archive->position.records > 3 * rows ? commit_new_base(archive, err) : 0;
}

int hsm_expire(struct hsm *hsm, bool recalls, struct expire_totals *totals, struct error *err)
{
    struct archive *archive = hsm->archive;
    bool is_limited = archive->config->offline && !recalls;
    struct expiry expiry = {hsm, archive, totals,
                            is_limited ? archive->config->recall_budget : INT64_MAX};
    /* Deleting comes before compacting too, which needs room. */
    if (drop_records(&expiry, err) < 0 || clear_leftovers(&expiry, err) < 0 ||
        delete_packs(&expiry, err) < 0)
        return -1;
    int is_sparse = rows_each(archive->index, "sparse_packs", NULL, choose_pack, &expiry, err);
    if (is_sparse < 0 || (is_sparse && (upkeep_move_out(hsm, &totals->moved, err) < 0 ||
                                        delete_packs(&expiry, err) < 0)))
        return -1;
    return commit_now(archive, err) < 0 ? -1 : shorten_log(archive, err);
}
