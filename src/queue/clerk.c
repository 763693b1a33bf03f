#include "queue/clerk.h"

#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "hsm/commit.h"
#include "hsm/packer.h"
#include "hsm/remove.h"
#include "hsm/save.h"
#include "hsm/sight.h"
#include "queue/lookup.h"

/* A reader holds the writer's lock for a moment. */
enum { PATIENCE_MS = 1000 };

struct turn {
    const struct clerk *clerk;
    struct requests *batch;
    struct hsm hsm;
    struct save_totals totals;
    struct saving *saving;
    struct file_request *request; /* that it is at */
    int64_t owner;                /* whose files its ticket is confined to, or -1 */

    /* Of a mover's report. */
    const char *letters;
    struct strings packs;
    struct version version; /* the last one that it named */
};

static void turn_free(struct turn *turn)
{
    cleanup_saving(&turn->saving);
    hsm_close(&turn->hsm);
    strings_free(&turn->packs);
}

static void hear_failure(void *context, const char *path, const struct error *why)
{
    const struct turn *turn = context;
    file_request_fail(turn->request, why);
}

static int want_data(void *context, const struct walk_item *item, struct fs_id id, const char *hint,
                     struct error *err)
{
    const struct turn *turn = context;
    turn->request->next_file = fs_id_show(id);
    turn->request->next_size = entry_data_bytes(&item->entry);
    return file_request_move(turn->request, turn->batch->archive_id, hint, NULL, err);
}

static int take_up(struct turn *turn, struct file_request *request, struct error *err)
{
    AUTO_TICKET ticket = {0};
    if (!turn->request || turn->request->ticket != request->ticket) {
        if (queue_find(turn->clerk->queue, request->ticket, 0, NULL, &ticket, err) < 0) {
            err->code = EWOULDBLOCK;
            return -1;
        }
        turn->owner = ticket.reach == REACH_ALL ? -1 : ticket.uid;
    }
    turn->request = request;
    request->outcome = OUTCOME_NEEDLESS;
    return 0;
}

/* Since the walk, somebody else's file may have taken the name. */
static int admit(void *context, const struct walk_item *item, struct error *err)
{
    const struct turn *turn = context;
    return turn->owner < 0 || (int64_t)item->entry.uid == turn->owner ? WALK_ENTER : WALK_SKIP;
}

static bool is_other_file(const struct file_request *request, struct fs_id id)
{
    return *request->file && strcmp(request->file, fs_id_show(id).text) != 0;
}

static int save_one(struct turn *turn, struct file_request *request,
                    const struct delivery *delivery, struct error *err)
{
    struct save_totals *totals = &turn->totals;
    totals->copied = totals->updated = totals->unchanged = totals->deleted = 0;
    if (take_up(turn, request, err) < 0)
        return -1;
    struct fs_id id;
    int is_there = saving_add_one(turn->saving, request->path, delivery, &id, err);
    request->has_gone = is_there > 0 ? is_other_file(request, id) : is_there == 0 && *request->file;
    if (is_there < 0)
        file_request_fail(request, err);
    else if (totals->copied > 0)
        request->outcome = OUTCOME_MOVED;
    else if (totals->unchanged > 0)
        request->outcome = OUTCOME_UNCHANGED;
    request->updated = totals->updated;
    request->deleted = totals->deleted;
    return first_error_get(&turn->hsm.archive->broken, err);
}

/* While the writer's lock was another's, `expire` may have taken the pack for a stray. */
static int take_pack(struct turn *turn, const char *key, int64_t size, struct error *err)
{
    struct archive *archive = turn->hsm.archive;
    if (!packer_is_key(key))
        return error_set(err, EINVAL, "'%s' is no name for a pack", key);
    int64_t found = store_size(archive->packs, key, err);
    if (found < 0 && err->code != EOPNOTSUPP)
        return error_wrap(err, "a mover's pack cannot be found");
    if (found >= 0 && found != size)
        return error_set(err, EIO, "%s has %lld bytes, but its mover wrote %lld", key,
                         (long long)found, (long long)size);
    HOLD(&archive->lock);
    if (commit_add(archive, RECORD_PACK,
                   DB_ARGS(db_text(key), db_int(size), db_int(archive->now), db_int(0)), err) < 0)
        return -1;
    return strings_add(&turn->packs, key, err);
}

/* In a report a node's id is the number of its request, and it follows its version at once. */
static int take_record(void *context, enum record_type type, const struct db_value *columns,
                       struct error *err)
{
    struct turn *turn = context;
    if (type == RECORD_PACK)
        return take_pack(turn, columns[0].bytes, columns[1].number, err);
    if (type == RECORD_VERSION) {
        turn->version = version_from(columns);
        return !*turn->version.source && strings_contain(&turn->packs, turn->version.key)
                   ? 0
                   : error_set(err, EINVAL, "a version is in no pack of the report");
    }
    struct delivery delivery = {.node = type == RECORD_NODE ? node_from(columns)
                                                            : (struct node){.id = -1}};
    size_t number = (size_t)delivery.node.id;
    if (number >= turn->batch->count || !S_ISREG(delivery.node.entry.mode) ||
        !*delivery.node.version.text || turn->batch->items[number]->outcome != OUTCOME_NONE)
        return error_set(err, EINVAL, "a %s record is for no file of the lease", record_word(type));
    delivery.has_writer = turn->letters[number] == OUTCOME_MOVED_OPEN;
    if (strcmp(delivery.node.version.text, turn->version.id.text) == 0)
        delivery.version = &turn->version;
    return save_one(turn, turn->batch->items[number], &delivery, err);
}

static int take_report(struct turn *turn, const json_t *report, char *records, struct error *err)
{
    if (strcmp(json_text_at(report, "archive"), turn->hsm.archive->id.text) != 0)
        return error_set(err, EXDEV, "a mover has another archive at %s than the manager has",
                         turn->hsm.archive->config->url);
    turn->letters = json_text_at(report, "outcomes");
    if (record_parse_all(records, take_record, turn, err) == 0)
        return 0;
    err->code = err->code == EBADMSG && !turn->hsm.archive->broken.claimed ? EINVAL : err->code;
    return -1;
}

static int archive_all(struct turn *turn, const json_t *report, struct error *err)
{
    const struct save_proxy proxy = {.admit = admit, .want = want_data, .context = turn};
    /* A delivery points into this. */
    AUTO_FREE char *records = strdup(json_text_at(report, "records"));
    if (!records)
        return error_memory(err);
    if (!(turn->saving = saving_begin_by_proxy(&turn->hsm, &proxy, &turn->totals, err)) ||
        (report && take_report(turn, report, records, err) < 0))
        return -1;
    for (size_t i = 0; !report && i < turn->batch->count; i++)
        if (save_one(turn, turn->batch->items[i], NULL, err) < 0)
            return -1;
    return saving_finish(turn->saving, err);
}

static int remove_all(struct turn *turn, struct error *err)
{
    for (size_t i = 0; i < turn->batch->count; i++) {
        struct file_request *request = turn->batch->items[i];
        _Atomic int64_t count = 0;
        if (take_up(turn, request, err) < 0)
            return -1;
        if ((*request->file || turn->owner >= 0
                 ? hsm_remove_one(&turn->hsm, request->path, request->file, turn->owner, &count,
                                  err)
                 : hsm_remove(&turn->hsm, request->path, false, &count, err)) < 0)
            file_request_fail(request, err);
        request->deleted = count;
        if (first_error_get(&turn->hsm.archive->broken, err) < 0)
            return -1;
    }
    return commit_now(turn->hsm.archive, err);
}

static int open_writer(struct turn *turn, struct error *err)
{
    struct hsm *hsm = &turn->hsm;
    const struct archive_config *which =
        archive_config_find(hsm->config->archives, turn->batch->archive_id, err);
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;
    for (int64_t pause = 2; !which || hsm_open(hsm, which, ARCHIVE_WRITE_IF_FREE, err) < 0;
         clock_back_off(&pause, 200))
        if (!which || err->code != EWOULDBLOCK || clock_steady_ms() > deadline)
            return -1;
    if (hsm_open_tree(hsm, hsm->config->filesystem.path, err) < 0 ||
        hsm_claim_tree(hsm, false, err) < 0)
        return -1;
    if (queue_confirm(turn->clerk->queue, turn->batch, err) == 0)
        return 0;
    err->code = EWOULDBLOCK;
    return -1;
}

int clerk_write(const struct clerk *clerk, struct requests *batch, const json_t *report,
                struct error *err)
{
    __attribute__((cleanup(turn_free))) struct turn turn = {
        clerk, batch,
        .hsm = {clerk->config, {.context = &turn}, clerk->warnings, .hear_failure = hear_failure}};
    /* A mover's word that it has stored a file counts only with its record. */
    for (size_t i = 0; i < batch->count; i++)
        if (batch->items[i]->outcome == OUTCOME_MOVED ||
            batch->items[i]->outcome == OUTCOME_MOVED_OPEN)
            batch->items[i]->outcome = OUTCOME_NONE;
    if (report && !*json_text_at(report, "records"))
        return 0;
    if (open_writer(&turn, err) == 0 &&
        (batch->verb == TICKET_REMOVE ? remove_all(&turn, err) : archive_all(&turn, report, err)) ==
            0)
        return 0;
    requests_forget_outcomes(batch);
    return -1;
}

/* Returns 1 if it is still released. */
static int locate(struct hsm *hsm, struct lookup *lookup, struct file_request *request,
                  struct whereabouts *found, struct error *err)
{
    struct entry entry = {.path = request->path, .target = ""};
    const char *name = path_name(request->path);
    struct fs_marker marker;
    struct fs_id id;
    AUTO_BUFFER target = {0};
    AUTO_FD int dir = dir_open_parent(fs_root(hsm->fs), request->path);
    if (dir < 0 || entry_stat(dir, name, ENTRY_FRESH, &entry) < 0 ||
        entry_read_target(dir, name, &entry, &target) < 0) {
        request->has_gone = dir_is_absent(errno);
        return request->has_gone ? 0 : error_sys(err, "cannot examine it");
    }
    int belongs = sight_identify(hsm, dir, name, request->path, &id, NULL, err);
    /* Another file by this name is not one that the ticket was found to cover. */
    request->has_gone = belongs == 0 || (belongs > 0 && is_other_file(request, id));
    if (belongs < 0 || request->has_gone)
        return belongs < 0 ? -1 : 0;
    int is_released = released_find(hsm->fs, dir, name, &entry, &marker, err);
    if (is_released <= 0)
        return is_released;
    if (lookup_find(lookup, &entry, id, &marker, found, err) < 0)
        return -1;
    request->next_file = fs_id_show(id);
    request->next_size = found->size;
    return file_request_move(request, found->archive_id, found->hint.data, found->place.data, err) <
                   0
               ? -1
               : 1;
}

int clerk_look(const struct clerk *clerk, struct requests *batch, struct error *err)
{
    AUTO_HSM hsm = {.config = clerk->config};
    AUTO(lookup) lookup = lookup_open(clerk->config, batch->archive_id, clerk->warnings, err);
    if (!lookup || hsm_open_tree(&hsm, clerk->config->filesystem.path, err) < 0)
        return -1;
    for (size_t i = 0; i < batch->count; i++) {
        AUTO_WHEREABOUTS found = {0};
        int is_released = locate(&hsm, lookup, batch->items[i], &found, err);
        if (found.lacks_archive) {
            batch->archive_id = found.archive_id;
            return -1;
        }
        if (is_released < 0)
            file_request_fail(batch->items[i], err);
        else if (!is_released)
            batch->items[i]->outcome = OUTCOME_UNCHANGED;
    }
    return 0;
}
