/* Each MDT's changelog. It records while it has a user, and keeps what any has not cleared. */
#include <limits.h>
#include <time.h>

#include "double.h"
#include "fs/lustre/changelog_api.h"

enum { MOST_USERS = 256, HAS_VERSION = 0x1000 };

struct record {
    struct llapi_record head;
    struct llapi_record_rename from;
    char names[2 * (NAME_MAX + 1)];
};

static struct log {
    struct record *records; /* the first has the index 1 */
    uint64_t count, purged, last_user;
    struct {
        bool is_registered;
        uint64_t cleared;
    } users[MOST_USERS];
} logs[MDTS];

static struct record *latest;

/* Returns whether it has a user. */
static bool purge(struct log *log)
{
    uint64_t least = UINT64_MAX;
    for (uint64_t i = 1; i <= log->last_user; i++)
        if (log->users[i].is_registered && log->users[i].cleared < least)
            least = log->users[i].cleared;
    log->purged = least < log->count ? least : log->count;
    return least != UINT64_MAX;
}

void changelog_add(enum record_type type, unsigned flags, const struct node *node,
                   const struct node *parent, const char *name)
{
    struct log *log = &logs[(type == MKDIR || !parent ? node : parent)->mdt];
    struct timespec now;
    latest = NULL;
    if (!purge(log))
        return;
    clock_gettime(CLOCK_REALTIME, &now);
    if (log->count % 1024 == 0)
        log->records = reallocarray(log->records, log->count + 1024, sizeof(*latest));
    latest = &log->records[log->count++];
    *latest = (struct record){
        .head = {(uint16_t)strlen(name), (uint16_t)(flags | HAS_VERSION | LLAPI_RECORD_HAS_RENAME),
                 type, log->count, 0, (uint64_t)now.tv_sec << 30 | (uint64_t)now.tv_nsec,
                 fid_of(node ? node->ino : 0), fid_of(parent ? parent->ino : 0)}};
    memcpy(latest->names, name, strlen(name));
}

void changelog_add_source(const struct node *node, const struct node *parent, const char *name)
{
    if (!latest)
        return;
    latest->from = (struct llapi_record_rename){fid_of(node->ino), fid_of(parent->ino)};
    char *end = stpcpy(latest->names + latest->head.name_length + 1, name);
    latest->head.name_length = (uint16_t)(end - latest->names);
}

/* MDT INDEX: in the text, the first record from there on. */
static int get_record(const struct caller *caller, struct call *call)
{
    const struct log *log = &logs[call->number[0]];
    uint64_t index = call->number[1] > log->purged ? call->number[1] : log->purged + 1;
    if (index > log->count)
        return ENODATA;
    memcpy(call->text, &log->records[index - 1], sizeof(struct record));
    return 0;
}

/* MDT: gives the new user. */
static int add_user(const struct caller *caller, struct call *call)
{
    struct log *log = &logs[call->number[0]];
    if (log->last_user + 1 == MOST_USERS)
        return EOVERFLOW;
    call->number[0] = ++log->last_user;
    log->users[log->last_user].is_registered = true;
    log->users[log->last_user].cleared = log->count;
    return 0;
}

static bool is_user(const struct call *call)
{
    return call->number[1] < MOST_USERS &&
           logs[call->number[0]].users[call->number[1]].is_registered;
}

/* MDT USER INDEX, and 1 if the user then leaves. */
static int clear(const struct caller *caller, struct call *call)
{
    struct log *log = &logs[call->number[0]];
    uint64_t user = call->number[1], index = call->number[2] ?: log->count;
    if (index > log->count)
        return EINVAL;
    if (!is_user(call) || index < log->users[user].cleared)
        return ENOENT;
    log->users[user].cleared = index;
    log->users[user].is_registered = !call->number[3];
    purge(log);
    return 0;
}

/* MDT: the text of changelog_users. */
static int list_users(const struct caller *caller, struct call *call)
{
    const struct log *log = &logs[call->number[0]];
    char *end = call->text;
    end += sprintf(end, "current_index: %lu\nID                            index (idle) mask\n",
                   log->count);
    for (uint64_t i = 1; i <= log->last_user; i++)
        if (log->users[i].is_registered)
            end += sprintf(end, "cl%-22lu %10lu (0)\n", i, log->users[i].cleared);
    return 0;
}

const struct handler changelog_handlers[] = {
    {"record", get_record}, {"add_user", add_user}, {"clear", clear}, {"users", list_users}, {0},
};
