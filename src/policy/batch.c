#include "policy/batch.h"

#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"
#include "hsm/commit.h"
#include "hsm/enrol.h"
#include "hsm/hints.h"
#include "hsm/remove.h"
#include "hsm/restore.h"
#include "hsm/save.h"
#include "hsm/state.h"
#include "policy/deleted.h"
#include "queue/ask.h"
#include "queue/contact.h"

/* So many are released or restored after one look at them. */
enum { SLICE_DEEDS = 256 };

/* The deeds of one kind, for one archive. */
struct group {
    struct engine *engine;
    struct deed *deeds[BATCH_DEEDS];
    size_t count;
    enum { WAITING, BEGUN, OVER } progress[BATCH_DEEDS];
    pthread_mutex_t lock;
};

int batch_choose_archive(struct deed *deed, struct error *err)
{
    static const struct test test = {ATTRIBUTE_ARCHIVE_ID, .manager = MANAGER_LHSM};
    AUTO_BUFFER text = {0};
    struct fact own = {0};
    if (deed->subject.removed_at)
        return 0;
    int is_named =
        deed->kind == ACTION_ARCHIVE ? deed_parameter(deed, "archive_id", &text, err) : 0;
    if (is_named < 0 || (!is_named && subject_fact(&deed->subject, &test, &own, err) < 0))
        return -1;
    if (is_named && !text_to_number(buffer_text(&text), INT32_MAX, &own.number))
        return error_set(err, EINVAL, "the archive_id '%s' is not a number", buffer_text(&text));
    const struct archive_config *archive =
        archive_config_find(deed->subject.engine->setup.config->archives, own.number, err);
    if (!archive)
        return -1;
    deed->candidate.archive_id = archive->id;
    return 0;
}

/* The verbs tell of a failure as "PATH: WHY". */
static void hear_problem(void *context, const char *text)
{
    struct group *group = context;
    const char *below = path_below(fs_path(group->engine->fs), text);
    struct deed *found = NULL;
    HOLD(&group->lock);
    for (size_t i = 0; below && i < group->count; i++) {
        const struct buffer *path = &group->deeds[i]->path;
        size_t length = strlen(text) + 1 < LIMIT_ERROR_TEXT ? path->length : strlen(below);
        if (strncmp(below, path->data, MIN(length, path->length)) == 0 &&
            (length != path->length || text_starts_with(below + length, ": ")) &&
            (!found || path->length > found->path.length))
            found = group->deeds[i];
    }
    struct error cause;
    if (found && !found->error_code) {
        error_fill(&cause, EIO, "%s", below + MIN(found->path.length + 2, strlen(below)));
        deed_fail(found, &cause);
    } else if (!found) {
        report(&group->engine->setup.problems, "%s", text);
    }
}

static void hear_outcome(void *context, const char *path, const struct error *err)
{
    struct group *group = context;
    HOLD(&group->lock);
    for (size_t i = 0; i < group->count; i++) {
        if (group->progress[i] != BEGUN || strcmp(group->deeds[i]->path.data, path) != 0)
            continue;
        group->progress[i] = OVER;
        /* As failures, old files with several names would head every run that makes stubs. */
        group->deeds[i]->was_skipped = err && (err->code == EBUSY || err->code == EMLINK);
        if (err)
            deed_fail(group->deeds[i], err);
    }
}

/* Returns whether it is still due. */
static bool begin(struct group *group, size_t i)
{
    struct deed *deed = group->deeds[i];
    struct error err;
    if (group->progress[i] == OVER)
        return false;
    int is_due = deed->subject.removed_at ? deleted_look(group->engine->writer.archive,
                                                         &deed->candidate, &deed->subject, &err)
                                          : subject_is_unchanged(&deed->subject, &err);
    HOLD(&group->lock);
    if (is_due < 0)
        deed_fail(deed, &err);
    deed->was_skipped = is_due == 0 || engine_is_stopping(group->engine);
    group->progress[i] = is_due > 0 && !deed->was_skipped ? BEGUN : OVER;
    return group->progress[i] == BEGUN;
}

static int archive_all(struct group *group, struct error *err)
{
    struct save_totals totals = {0};
    AUTO(saving) saving = saving_begin(&group->engine->writer, NULL, &totals, err);
    AUTO_STRINGS paths = {0};
    if (!saving)
        return -1;
    for (size_t i = 0; i < group->count; i++) {
        if (!begin(group, i))
            continue;
        if (strings_add(&paths, group->deeds[i]->path.data, err) < 0)
            return -1;
        saving_add(saving, group->deeds[i]->path.data);
    }
    return saving_finish(saving, err) < 0 ||
                   hsm_enrol(&group->engine->writer, &paths, ENROL_ARCHIVED, err) < 0
               ? -1
               : 0;
}

static int remove_all(struct group *group, struct error *err)
{
    struct hsm *hsm = &group->engine->writer;
    _Atomic int64_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
        struct deed *deed = group->deeds[i];
        if (begin(group, i) &&
            (deed->subject.removed_at
                 ? deleted_drop(hsm->archive, &deed->candidate, deed->path.data, err)
                 : hsm_remove(hsm, deed->path.data, false, &count, err)) < 0)
            return -1;
    }
    return commit_now(hsm->archive, err);
}

static int wants_stubs(const struct deed *deed, struct error *err)
{
    AUTO_BUFFER value = {0};
    bool is_on = false;
    int is_set = deed_parameter(deed, "stubs", &value, err);
    return is_set < 0 || (is_set && source_switch(buffer_text(&value), &is_on, err) < 0) ? -1
                                                                                         : is_on;
}

/* Releases or restores some from *next on, and moves that past them. */
static int move_slice(struct group *group, size_t *next, struct error *err)
{
    struct hsm *hsm = &group->engine->writer;
    const struct outcomes outcomes = {hear_outcome, group};
    AUTO_STRINGS paths = {0};
    size_t end = *next;
    int stubs = wants_stubs(group->deeds[end], err);
    if (stubs < 0)
        return -1;
    for (; end < group->count && paths.count < SLICE_DEEDS &&
           wants_stubs(group->deeds[end], err) == stubs;
         end++)
        if (begin(group, end) && strings_add(&paths, group->deeds[end]->path.data, err) < 0)
            return -1;
    struct release release = {.paths = &paths, .allows_stubs = stubs, .outcomes = outcomes};
    struct restore restore = {.paths = &paths, .outcomes = outcomes};
    if (paths.count > 0 &&
        (group->deeds[0]->kind == ACTION_RELEASE ? hsm_release(hsm, &release, err)
                                                 : hsm_restore(hsm, &restore, err)) < 0)
        return -1;
    *next = end;
    return 0;
}

static void hear_queued_failure(void *context, const char *path, const struct error *why)
{
    struct group *group = context;
    struct error ignored;
    AUTO_FREE char *text =
        text_format(&ignored, "%s/%s: %s", fs_path(group->engine->fs), path, why->text);
    hear_problem(group, text ? text : why->text);
}

static bool is_stopping(const void *context)
{
    const struct group *group = context;
    return engine_is_stopping(group->engine);
}

/* Returns 1 if the manager's queue has done it, and 0 if there is none. */
static int perform_queued(struct group *group, struct error *err)
{
    const struct deed *leader = group->deeds[0];
    const struct engine_setup *setup = &group->engine->setup;
    bool archives = leader->kind == ACTION_ARCHIVE;
    AUTO_TICKET result = {0};
    AUTO_TICKET wish = {archives ? TICKET_ARCHIVE : TICKET_RESTORE,
                        archives ? URGENCY_ARCHIVE : URGENCY_RESTORE,
                        .archive_id = leader->candidate.archive_id,
                        .label = text_format(err, "policy %.100s", leader->policy->name)};
    if (!contact_is_possible(setup->config))
        return 0;
    for (size_t i = 0; i < group->count; i++)
        if (begin(group, i) && strings_add(&wish.paths, group->deeds[i]->path.data, err) < 0)
            return -1;
    strings_sort(&wish.paths);
    if (wish.paths.count == 0)
        return 1;
    /* They would not see what is committed. */
    engine_close_readers(group->engine);
    int64_t id = ask_submit(setup->config, &wish, err);
    if (id < 0)
        return err->code == ENOENT || err->code == ECONNREFUSED || err->code == E2BIG ? 0 : -1;
    struct watch watch = {NULL, hear_queued_failure, is_stopping, group, setup->problems};
    if (ask_await(setup->config, id, &watch, &result, err) < 0)
        return -1;
    if (result.state == TICKET_CANCELLED || result.cancelled > 0 || result.problem)
        return error_set(err, ECANCELED, "%s",
                         result.problem ? result.problem : "its requests were cancelled");
    return 1;
}

static void fail_from(struct group *group, size_t first, const struct error *err)
{
    for (size_t i = first; i < group->count; i++) {
        struct deed *deed = group->deeds[i];
        deed->was_skipped |= group->progress[i] == WAITING;
        if (group->progress[i] == BEGUN && !deed->error_code) {
            deed_fail(deed, err);
            deed->error_code = ECANCELED;
        }
    }
}

static int update_catalog(struct group *group, struct error *err)
{
    AUTO_STRINGS paths = {0};
    for (size_t i = 0; i < group->count; i++)
        if (!group->deeds[i]->subject.removed_at &&
            strings_add(&paths, group->deeds[i]->path.data, err) < 0)
            return -1;
    strings_sort(&paths);
    if (paths.count > 0)
        hsm_update_catalog(&group->engine->writer, &paths);
    return 0;
}

static int perform_group(struct group *group, struct error *err)
{
    struct engine *engine = group->engine;
    enum action_kind kind = group->deeds[0]->kind;
    int is_queued =
        kind == ACTION_ARCHIVE || kind == ACTION_RESTORE ? perform_queued(group, err) : 0;
    if (is_queued < 0)
        fail_from(group, 0, err);
    if (is_queued != 0)
        return is_queued < 0 ? -1 : 0;
    const struct archive_config *which = archive_config_find(
        engine->setup.config->archives, group->deeds[0]->candidate.archive_id, err);
    size_t done = 0;
    int result =
        which ? engine_open_writer(engine, which, (struct reporter){hear_problem, group}, err) : -1;
    if (result == 0 && (kind == ACTION_ARCHIVE || kind == ACTION_REMOVE)) {
        result = (kind == ACTION_ARCHIVE ? archive_all : remove_all)(group, err);
        done = result < 0 ? 0 : group->count;
    }
    while (result >= 0 && done < group->count)
        result = move_slice(group, &done, err);
    fail_from(group, done, err);
    if (engine->writer.archive && !engine_is_stopping(engine) && update_catalog(group, err) < 0)
        result = -1;
    hsm_close(&engine->writer);
    return result < 0 ? -1 : 0;
}

int batch_perform(struct engine *engine, struct batch *batch, struct error *err)
{
    AUTO_FREE struct group *group = calloc(1, sizeof(*group));
    bool is_taken[BATCH_DEEDS] = {0};
    int result = group ? 0 : error_memory(err);
    for (size_t first = 0; first < batch->count; first++) {
        const struct deed *leader = batch->deeds[first];
        if (is_taken[first])
            continue;
        if (result < 0) {
            batch->deeds[first]->was_skipped = true;
            continue;
        }
        *group = (struct group){engine, .lock = PTHREAD_MUTEX_INITIALIZER};
        for (size_t i = first; i < batch->count; i++) {
            if (batch->deeds[i]->kind == leader->kind &&
                batch->deeds[i]->candidate.archive_id == leader->candidate.archive_id) {
                group->deeds[group->count++] = batch->deeds[i];
                is_taken[i] = true;
            }
        }
        result = perform_group(group, err);
    }
    return result;
}
