#include "cache/primer.h"

#include <dirent.h>
#include <string.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "base/dir.h"
#include "base/path.h"

/* Reading a directory costs about as much as looking up this many of its files. */
enum { WORTH_READING = 8, DIRECTORIES = 1024 };

/* A listing has a directory's files in the order in which they are read. */
struct position {
    int64_t offset;
    int64_t names; /* before `offset` */
};

struct primer {
    const struct source *source;
    struct {
        uint64_t hash;
        int64_t seen;
        struct position read;
    } directories[DIRECTORIES];
};

static int run_prime(struct actor_call *call, struct error *err)
{
    _Alignas(struct dirent64) char records[16 << 10];
    struct position at;
    if (call->request.length < sizeof(at))
        return error_set(err, EPROTO, "a malformed request");
    memcpy(&at, call->request.data, sizeof(at));
    AUTO_FD int dir = dir_open(call->fds[0], call->request.data + sizeof(at));
    long length = dir < 0 || lseek(dir, at.offset, SEEK_SET) < 0
                      ? -1
                      : syscall(SYS_getdents64, dir, records, sizeof(records));
    if (length <= 0)
        return error_set(err, ENODATA, "there is no more to read");
    for (long used = 0; used < length;) {
        const struct dirent64 *record = (const void *)(records + used);
        used += record->d_reclen;
        at.offset = record->d_off;
        at.names += record->d_type != DT_DIR;
    }
    buffer_add(&call->reply, &at, sizeof(at));
    return 0;
}

const struct actor_op primer_op = {"prime", run_prime};

/* It is only a hint, so a failure just ends it for that directory. */
static int prime(void *context, const struct entry *entry, struct error *err)
{
    struct primer *primer = context;
    size_t length = (size_t)(path_name(entry->path) - entry->path);
    uint64_t hash = XXH3_64bits(entry->path, length);
    __typeof__(*primer->directories) *directory = &primer->directories[hash % DIRECTORIES];
    if (S_ISDIR(entry->mode))
        return 0;
    if (directory->hash != hash)
        *directory = (__typeof__(*directory)){.hash = hash};
    directory->seen++;
    if (directory->seen < WORTH_READING || directory->seen <= directory->read.names)
        return 0;

    AUTO_ACTOR_CALL call = {.fds = {primer->source->root}, .fd_count = 1, .reply_fd = -1};
    buffer_add(&call.request, &directory->read, sizeof(directory->read));
    buffer_add(&call.request, entry->path, length > 0 ? length - 1 : 0);
    if (actor_call(primer->source->actor, &primer_op, &call, err) == 0 &&
        call.reply.length == sizeof(directory->read))
        memcpy(&directory->read, call.reply.data, call.reply.length);
    else
        directory->read.names = INT64_MAX;
    return 0;
}

int primer_read(const struct source *source, int listing, int threads, listing_visitor *visit,
                void *context, struct error *err)
{
    struct primer primer = {.source = source};
    struct listing_fan fan = {threads, visit, context, NULL, &primer};
    if (source->lists_attributes)
        fan.preview = prime;
    return listing_fan_out(listing, &fan, err);
}
