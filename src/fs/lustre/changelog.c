#include "fs/lustre/changelog.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "fs/lustre/changelog_api.h"
#include "fs/lustre/files.h"

/* An MDT writes records in parallel, so a later one may show for a moment before an earlier. */
enum { HOLE_PATIENCE_MS = 3000, CHECK_MS = 3000, RECORDS_PER_READ = 8192, SETTLE_MS = 15000 };

LLAPI_TABLE(changelog_api, LLAPI_CHANGELOG_FUNCTIONS);
LLAPI_LOADER(changelog_api, LLAPI_CHANGELOG_FUNCTIONS)

int changelog_name(struct changelog *log, const char *fs_name, uint32_t mdt, const char *users,
                   struct error *err)
{
    const char *at = users;
    snprintf(log->place.log, sizeof(log->place.log), "%.20s-MDT%04x", fs_name, mdt);
    for (uint32_t i = 0; at && i < mdt && strchr(users, ','); i++)
        at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL;
    if (!at || !*at || *at == ',')
        return error_set(err, ENOTSUP, "no changelog user is set for %s", log->place.log);
    at += strspn(at, " \t");
    size_t digits = strncmp(at, "cl", 2) == 0 ? strspn(at + 2, "0123456789") : 0;
    if (digits == 0 || digits > 10 || !strchr("-, \t", at[2 + digits]))
        return error_set(err, ENOTSUP,
                         "lustre { changelog_user } is '%s'; write the id that lctl "
                         "changelog_register printed, such as cl2",
                         users);
    snprintf(log->place.user, sizeof(log->place.user), "%.*s", (int)digits + 2, at);
    return 0;
}

static int fail(const struct changelog *log, int result, const char *verb, struct error *err)
{
    errno = -result;
    error_fill_sys(err, "cannot %s the changelog of %s", verb, log->place.log);
    if (err->code == EACCES || err->code == EPERM)
        err->code = ENOTSUP;
    return -1;
}

/* Returns 1, 0 if Lustre refuses that number or this user, and then sets `err->code`, or -1. Up to
 * 0 is up to the end. */
static int clear(const struct changelog *log, int64_t up_to, struct error *err)
{
    const struct changelog_api *api = changelog_api_load(err);
    if (!api)
        return -1;
    int result = api->changelog_clear(log->place.log, log->place.user, up_to);
    if (result >= 0)
        return 1;
    fail(log, result, "clear", err);
    return result == -ENOENT || result == -EINVAL ? 0 : -1;
}

/* Returns 0 to go on. */
typedef int record_visitor(void *context, const struct llapi_record *record, struct error *err);

/* Returns what the last call did. Without following, the library gives a log as it is, and ends. */
static int each_record(const struct changelog *log, int64_t first, record_visitor *visit,
                       void *context, struct error *err)
{
    const struct changelog_api *api = changelog_api_load(err);
    void *reader = NULL;
    if (!api)
        return -1;
    int got = api->changelog_start(&reader, 0, log->place.log, first);
    if (got == -ENOENT)
        return error_set(err, ENOTSUP, "there is no /dev/changelog-%s", log->place.log);
    if (got < 0)
        return fail(log, got, "open", err);
    int result = 0;
    for (struct llapi_record *record; result == 0 && got == 0;) {
        if ((got = api->changelog_recv(reader, &record)) != 0)
            break;
        result = visit(context, record, err);
        api->changelog_free(&record);
    }
    api->changelog_fini(&reader);
    return got < 0 ? fail(log, got, "read", err) : result;
}

static int pass_record(void *context, const struct llapi_record *record, struct error *err)
{
    struct changelog *log = context;
    log->place.position = (int64_t)record->index;
    log->place.stamp = (int64_t)record->time;
    return 0;
}

/* Only a clear tells where an empty log ends: past that it fails with EINVAL. Before 2.16 it does
 * so too below what is cleared, and then the position stays 0, which is not known. */
static int find_end(struct changelog *log, struct error *err)
{
    int64_t within = 0, beyond = 0;
    while (beyond != within + 1 && within < INT64_MAX / 2) {
        int64_t guess = beyond ? within + (beyond - within) / 2 : 2 * within + 1;
        int is_cleared = clear(log, guess, err);
        if (is_cleared < 0)
            return -1;
        *(is_cleared || err->code != EINVAL ? &within : &beyond) = guess;
    }
    log->place.position = within;
    log->place.stamp = 0;
    /* Other users may still hold records that this one has cleared. */
    return within == 0 ? each_record(log, 0, pass_record, log, err) : 0;
}

static int begin_anew(struct changelog *log, struct error *err)
{
    int is_registered = clear(log, 0, err);
    if (is_registered == 0)
        return error_set(err, ENOTSUP,
                         "%s has no changelog user %s; Lustre drops one that stays idle. Run lctl "
                         "--device %s changelog_register, and put the new id in lustre { "
                         "changelog_user }",
                         log->place.log, log->place.user, log->place.log);
    if (is_registered < 0 || find_end(log, err) < 0)
        return -1;
    log->acknowledged = log->place.position;
    log->checked_ms = clock_steady_ms();
    log->hole_ms = 0;
    return 0;
}

/* Returns 1 if the user is registered, and has not cleared what is still to be read. It also keeps
 * Lustre from taking the user for idle. */
static int check(struct changelog *log, struct error *err)
{
    log->checked_ms = clock_steady_ms();
    if (log->acknowledged > 0)
        return clear(log, log->acknowledged, err);
    if (log->place.position > 0)
        return 1;
    int is_cleared = clear(log, 1, err);
    return is_cleared < 0 ? -1 : !is_cleared && err->code == EINVAL;
}

static int stop_at_once(void *context, const struct llapi_record *record, struct error *err)
{
    return 1;
}

int changelog_begin(struct changelog *log, bool is_known, struct error *err)
{
    /* A clear would give the same answer for a missing device as for a missing user. */
    if (each_record(log, log->place.position, stop_at_once, NULL, err) < 0)
        return -1;
    log->acknowledged = log->place.position;
    int is_whole = is_known ? check(log, err) : 0;
    return is_whole != 0 ? is_whole : begin_anew(log, err);
}

static int add_change(struct backlog *changes, struct llapi_fid fid, const char *name,
                      size_t length, struct error *err)
{
    char text[NAME_MAX + 1];
    snprintf(text, sizeof(text), "%.*s", (int)length, name);
    if (strchr(text, '/') || strcmp(text, ".") == 0 || strcmp(text, "..") == 0 || !fid.sequence)
        return 0;
    return backlog_add(changes, lustre_fid_show(llapi_id_of(fid)).text, text, err);
}

/* Reads say nothing new, and each look at a file's state is one. */
static bool is_news(const struct llapi_record *record)
{
    uint32_t type = record->type;
    if (type == LLAPI_RECORD_CLOSE)
        return record->flags & LLAPI_CLOSE_WROTE;
    return type != LLAPI_RECORD_MARK && type != LLAPI_RECORD_OPEN &&
           type != LLAPI_RECORD_GETXATTR && type != LLAPI_RECORD_DENIED_OPEN;
}

/* Whether a look at the record's name tells all about its file. */
static bool has_one_name(const struct llapi_record *record)
{
    uint32_t type = record->type;
    if (type == LLAPI_RECORD_UNLINK)
        return record->flags & LLAPI_UNLINK_WAS_LAST;
    return type == LLAPI_RECORD_CREATE || type == LLAPI_RECORD_MKDIR ||
           type == LLAPI_RECORD_SYMLINK || type == LLAPI_RECORD_MKNOD || type == LLAPI_RECORD_RMDIR;
}

/* A rename, and a migration to another MDT, has the new name, a NUL, and the old one. */
static int add_record(const struct llapi_record *record, struct backlog *changes, struct error *err)
{
    struct llapi_record_rename from = {0};
    const char *name = (const char *)(record + 1);
    if (record->flags & LLAPI_RECORD_HAS_OTHERS)
        return error_set(err, EPROTO, "the changelog's records have an unknown form");
    if (record->flags & LLAPI_RECORD_HAS_RENAME) {
        memcpy(&from, name, sizeof(from));
        name += sizeof(from);
    }
    size_t length = strnlen(name, record->name_length);
    if ((!has_one_name(record) && add_change(changes, record->target, "", 0, err) < 0) ||
        (length > 0 && add_change(changes, record->parent, name, length, err) < 0))
        return -1;
    return length < record->name_length ? add_change(changes, from.source_parent, name + length + 1,
                                                     record->name_length - length - 1, err)
                                        : 0;
}

enum halt { HALT_FULL = 1, HALT_HOLE, HALT_REWRITTEN };

struct reading {
    struct changelog *log;
    struct backlog *changes;
    int count;
};

static int take_record(void *context, const struct llapi_record *record, struct error *err)
{
    struct reading *reading = context;
    struct changelog *log = reading->log;
    int64_t position = log->place.position;
    if ((int64_t)record->index <= position)
        return (int64_t)record->index == position && log->place.stamp != 0 &&
                       (int64_t)record->time != log->place.stamp
                   ? HALT_REWRITTEN
                   : 0;
    if (position > 0 && (int64_t)record->index > position + 1)
        return HALT_HOLE;
    if (is_news(record) && (add_record(record, reading->changes, err) < 0 ||
                            (record->type == LLAPI_RECORD_CLOSE &&
                             add_change(&log->written, record->target, "", 0, err) < 0)))
        return -1;
    pass_record(log, record, err);
    log->hole_ms = 0;
    return ++reading->count == RECORDS_PER_READ ? HALT_FULL : 0;
}

static int add_settled(struct changelog *log, struct backlog *changes, struct error *err)
{
    if (clock_steady_ms() - log->period_ms < SETTLE_MS)
        return 0;
    log->period_ms = clock_steady_ms();
    return backlog_merge(changes, &log->settling, err) < 0
               ? -1
               : backlog_merge(&log->settling, &log->written, err);
}

int changelog_read(struct changelog *log, struct backlog *changes, struct error *err)
{
    int halt =
        each_record(log, log->place.position, take_record, &(struct reading){log, changes, 0}, err);
    int64_t now = clock_steady_ms();
    bool is_due = log->checked_ms == 0 || now - log->checked_ms >= CHECK_MS;
    int is_whole = halt < 0 ? -1 : is_due ? check(log, err) : 1;
    if (is_whole < 0 || add_settled(log, changes, err) < 0)
        return -1;
    if (halt == HALT_HOLE && log->hole_ms == 0)
        log->hole_ms = now;
    const char *why = halt == HALT_REWRITTEN ? "went back, as after a crash"
                      : !is_whole ? "was cleared by another reader of this user, or went back"
                      : halt == HALT_HOLE && now - log->hole_ms >= HOLE_PATIENCE_MS
                          ? "lacks some records"
                          : NULL;
    if (why && begin_anew(log, err) < 0)
        return -1;
    if (why)
        backlog_note_gap(changes, "were lost, as the changelog of %s %s", log->place.log, why);
    return halt != 0 && !why;
}

void changelog_acknowledge(struct changelog *log)
{
    if (log->acknowledged == log->place.position)
        return;
    log->acknowledged = log->place.position;
    /* The next read tries again, and finds out why. */
    if (check(log, &(struct error){0}) <= 0)
        log->checked_ms = 0;
}
