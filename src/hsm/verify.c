#include "hsm/verify.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/units.h"
#include "hsm/commit.h"
#include "hsm/enrol.h"
#include "hsm/fetch.h"
#include "hsm/layout.h"
#include "hsm/mirrored.h"
#include "hsm/names.h"
#include "hsm/save.h"
#include "hsm/upkeep.h"

struct scrub {
    struct hsm *hsm;
    struct archive *archive;
    struct verify *request;
    bool knows_sizes;
    int64_t budget;
    int64_t chosen;
    int64_t smallest; /* pack */
    int depth;
    struct saving *saving;
    bool cannot_save;
    struct save_totals saved;
};

static int check_manifests(struct scrub *scrub, struct error *err)
{
    struct archive *archive = scrub->archive;
    const struct position *position = &archive->position;
    int64_t harmed_copies =
        mirrored_check(archive, !archive->config->offline || scrub->request->recalls, err);
    if (harmed_copies < 0)
        return -1;
    if (position->lost > 0 && !scrub->request->accepts_loss)
        return error_set(err, EBADMSG,
                         "what those manifests said is lost; put them back from a copy, or run "
                         "millrace verify --accept-loss and then millrace archive");
    bool is_damaged = archive->has_bad_end || harmed_copies > 0;
    for (int64_t number = position->base; position->lost == 0 && number <= position->number;
         number++) {
        AUTO_MANIFEST manifest = {.archive = archive->id, .number = number};
        if (manifest_get(archive->manifests, &manifest, err) == 0)
            continue;
        if (err->code != EBADMSG)
            return -1;
        report(&scrub->hsm->problems, "%s; new manifests restate what it said", err->text);
        is_damaged = true;
    }
    scrub->hsm->failed += is_damaged;
    return is_damaged || position->lost > 0 ? commit_new_base(archive, err) : 0;
}

static row_visitor want_child;

static int want_node(struct scrub *scrub, int64_t node, struct error *err)
{
    struct db *index = scrub->archive->index;
    int is_new = names_visit_once(scrub->archive, node, scrub->depth, err);
    if (is_new <= 0 ||
        db_run(index, "want_versions_of", DB_ARGS(db_int(node)), NULL, NULL, err) < 0)
        return is_new == 0 ? 0 : -1;
    scrub->depth++;
    int result = rows_each(index, "names_in", DB_ARGS(db_int(node)), want_child, scrub, err);
    scrub->depth--;
    return result;
}

static int want_child(void *context, const struct db_value *columns, struct error *err)
{
    return want_node(context, name_from(columns).node, err);
}

static int want_path(struct scrub *scrub, const char *path, struct error *err)
{
    struct name name;
    int found = names_resolve(scrub->archive, path, LATEST, &name, NULL, err);
    if (found == 0) {
        error_set(err, ENOENT, "the archive has nothing by that name");
        hsm_fail(scrub->hsm, path, err);
    }
    if (found <= 0 || !*path)
        return found <= 0 ? found : want_node(scrub, ROOT_NODE, err);
    return rows_each(scrub->archive->index, "names_called",
                     DB_ARGS(db_int(name.parent), db_text(name.text)), want_child, scrub, err);
}

static int want(struct scrub *scrub, struct error *err)
{
    struct verify *request = scrub->request;
    struct db *index = scrub->archive->index;
    if (request->paths->count == 0 &&
        db_run(index, "want_every_version", NULL, NULL, NULL, err) < 0)
        return -1;
    for (size_t i = 0; i < request->paths->count; i++)
        if (want_path(scrub, request->paths->items[i], err) < 0)
            return -1;
    if (db_run(index, "count_wanted", NULL, db_take_int, &request->wanted, err) < 0)
        return -1;
    /* Offline, the share is one of packs: each costs a mount, however little is read of it. */
    return scrub->archive->config->offline
               ? 0
               : db_run(index, "keep_share_of_versions", DB_ARGS(db_int(request->share)), NULL,
                        NULL, err);
}

static int check_pack(void *context, const struct db_value *columns, struct error *err)
{
    struct scrub *scrub = context;
    struct db *index = scrub->archive->index;
    const char *key = columns[0].bytes;
    int64_t size = columns[1].number;
    int64_t found = scrub->knows_sizes ? columns[2].number : size;
    if (found != size) {
        AUTO_FREE char *why = text_format(err, "%s/%s is %s", store_url(scrub->archive->packs), key,
                                          found < 0      ? "missing"
                                          : found < size ? "truncated"
                                                         : "longer than it was");
        if (!why || db_run(index, "harm_past",
                           DB_ARGS(columns[0], db_int(found), db_int(2 * PART_BYTES), db_text(why)),
                           NULL, NULL, err) < 0)
            return -1;
        scrub->hsm->failed++;
        report(&scrub->hsm->problems, "%s", why);
    }
    scrub->smallest = scrub->smallest > 0 ? MIN(scrub->smallest, size) : size;
    int64_t share = scrub->archive->config->offline ? scrub->request->share : VERIFY_ALL;
    if (size > scrub->budget || scrub->chosen >= howmany(columns[3].number * share, VERIFY_ALL))
        return 0;
    scrub->budget -= size;
    scrub->chosen++;
    return db_run(index, "choose", DB_ARGS(columns[0]), NULL, NULL, err);
}

static int check_version(void *context, const struct fetched *fetched, struct error *err)
{
    struct scrub *scrub = context;
    struct version version = fetched->version;
    scrub->request->read++;
    scrub->hsm->mover.files_moved++;
    if (fetched_write(fetched, -1, err) == 0 && fetched_check_wrapping(fetched, err) == 0) {
        if (!version.is_damaged)
            return 0;
        version.is_damaged = false;
        HOLD(&scrub->archive->lock);
        return commit_add_version(scrub->archive, &version, err);
    }
    if (fetch_is_fatal(err))
        return -1;
    return db_run(scrub->archive->index, fetch_is_damage(err) ? "harm" : "note_unchecked",
                  DB_ARGS(db_text(version.id.text), db_text(err->text)), NULL, NULL, err);
}

static int name_unchecked(void *context, const struct db_value *columns, struct error *err)
{
    struct scrub *scrub = context;
    bool stands;
    AUTO_FREE char *path = names_path_of(scrub->archive, columns[0].number, &stands, err);
    if (!path)
        return -1;
    error_set(err, EREMOTEIO, "it was not checked: %s", (const char *)columns[1].bytes);
    hsm_fail(scrub->hsm, path, err);
    return 0;
}

static int check_data(struct scrub *scrub, struct error *err)
{
    struct archive *archive = scrub->archive;
    const struct verify *request = scrub->request;
    bool reads_all =
        !archive->config->offline || (request->recalls && request->share == VERIFY_ALL);
    struct fetch fetch = {.hsm = scrub->hsm,
                          .query = "versions_to_verify",
                          .args = DB_ARGS(db_int(reads_all)),
                          .threads = upkeep_threads(scrub->hsm),
                          .take = check_version,
                          .context = scrub};
    int listed = upkeep_list_packs(scrub->hsm, err);
    scrub->knows_sizes = listed > 0;
    if (listed < 0 || rows_each(archive->index, "wanted_packs", NULL, check_pack, scrub, err) < 0 ||
        fetch_all(&fetch, err) < 0 ||
        rows_each(archive->index, "unchecked_nodes", NULL, name_unchecked, scrub, err) < 0)
        return -1;
    if (!reads_all && scrub->chosen == 0 && scrub->budget > 0 && scrub->smallest > scrub->budget)
        report(&scrub->hsm->warnings, "no pack fits in recall_budget; the smallest has %s",
               units_size(scrub->smallest).text);
    if (!reads_all &&
        db_run(archive->index, "harm_known", DB_ARGS(db_text("its copy was found damaged before")),
               NULL, NULL, err) < 0)
        return -1;
    return commit_rows(archive, RECORD_VERSION, "newly_harmed", NULL, err);
}

/* The tree is needed only now, so an archive can be verified without it. */
static void rearchive(struct scrub *scrub, const char *path)
{
    struct hsm *hsm = scrub->hsm;
    struct error err;
    if (!scrub->saving && !scrub->cannot_save &&
        (hsm_open_tree(hsm, hsm->config->filesystem.path, &err) < 0 ||
         hsm_claim_tree(hsm, false, &err) < 0 ||
         !(scrub->saving = saving_begin(hsm, NULL, &scrub->saved, &err)))) {
        report(&hsm->problems, "nothing is archived again: %s", err.text);
        scrub->cannot_save = true;
    }
    if (scrub->saving)
        saving_add(scrub->saving, path);
}

static int mend_node(void *context, const struct db_value *columns, struct error *err)
{
    struct scrub *scrub = context;
    bool stands;
    AUTO_FREE char *path = names_path_of(scrub->archive, columns[0].number, &stands, err);
    if (path && stands && columns[2].number)
        rearchive(scrub, path);
    return path ? 0 : -1;
}

/* Lustre would still let its owner release it. */
static int withdraw(struct hsm *hsm, int64_t node, const char *version, struct error *err)
{
    AUTO_KNOWN known = {0};
    struct fs_id fid;
    if (!fs_lustre(hsm->fs) || geteuid() != 0)
        return 0;
    if (names_node_at(hsm->archive, node, LATEST, &known, err) < 0)
        return -1;
    if (strcmp(known.node.version.text, version) != 0 ||
        !lustre_fid_of_record(known.node.file.text, &fid))
        return 0;
    AUTO_FD int fd = lustre_open_fid(fs_lustre(hsm->fs), fid, O_RDONLY | O_NONBLOCK);
    return fd >= 0 && enrol_withdraw(hsm, fd, fid, false, err) < 0 && err->code != EBUSY ? -1 : 0;
}

static int name_node(void *context, const struct db_value *columns, struct error *err)
{
    struct scrub *scrub = context;
    bool stands;
    AUTO_ROW version = {0};
    AUTO_FREE char *path = names_path_of(scrub->archive, columns[0].number, &stands, err);
    if (!path || names_version(scrub->archive, columns[3].bytes, &version, err) <= 0)
        return -1;
    if (version_from(version.at).is_damaged &&
        withdraw(scrub->hsm, columns[0].number, columns[3].bytes, err) < 0)
        return -1;
    const char *outcome = !version_from(version.at).is_damaged ? "it is archived again"
                          : !stands           ? "it was deleted, so that version is lost"
                          : columns[2].number ? "that version could not be archived again"
                                              : "it has changed since, so that version is lost";
    error_set(err, EBADMSG, "%s; %s", (const char *)columns[1].bytes, outcome);
    hsm_fail(scrub->hsm, path, err);
    return 0;
}

static int mend(struct scrub *scrub, struct error *err)
{
    struct archive *archive = scrub->archive;
    AUTO_ROW counts = {0};
    _Atomic int64_t moved = 0;
    int result =
        commit_now(archive, err) < 0 ||
                rows_each(archive->index, "harmed_nodes", NULL, mend_node, scrub, err) < 0 ||
                (scrub->saving && saving_finish(scrub->saving, err) < 0)
            ? -1
            : 0;
    /* Each is named even if the archive has no room to mend it. */
    struct error naming;
    if (rows_each(archive->index, "harmed_nodes", NULL, name_node, scrub, result ? &naming : err) <
            0 ||
        result < 0 || row_fetch(archive->index, "count_harmed", NULL, &counts, err) < 0)
        return -1;
    scrub->request->damaged = counts.at[0].number;
    scrub->request->repaired = counts.at[1].number;
    if (db_run(archive->index, "choose_only_misfits", NULL, NULL, NULL, err) < 0 ||
        upkeep_move_out(scrub->hsm, &moved, err) < 0 || upkeep_retire_empty(scrub->hsm, err) < 0)
        return -1;
    return commit_now(archive, err);
}

int hsm_verify(struct hsm *hsm, struct verify *request, struct error *err)
{
    const struct archive_config *config = hsm->archive->config;
    struct scrub scrub = {hsm, hsm->archive, request,
                          .budget = config->offline && !request->recalls ? config->recall_budget
                                                                         : INT64_MAX};
    bool has_failed = check_manifests(&scrub, err) < 0 || want(&scrub, err) < 0 ||
                      check_data(&scrub, err) < 0 || mend(&scrub, err) < 0;
    request->has_claimed_tree = scrub.saving != NULL;
    cleanup_saving(&scrub.saving);
    return has_failed ? -1 : 0;
}
