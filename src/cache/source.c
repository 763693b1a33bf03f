#include "cache/source.h"

#include <string.h>

#include "base/dir.h"
#include "move/attrs.h"
#include "move/mover.h"

static int run_locate(struct actor_call *call, struct error *err)
{
    const char *path = buffer_text(&call->request);
    call->reply_fd = call->fd_count ? dir_open_below(call->fds[0], path, O_PATH)
                                    : dir_open_canonical(path, O_PATH);
    struct entry found;
    if (call->reply_fd < 0 || entry_stat(call->reply_fd, "", ENTRY_CACHED, &found) < 0)
        return errno == ELOOP ? error_set(err, ELOOP, "a symlink has appeared in its path")
                              : error_sys(err, "cannot open it");
    return S_ISLNK(found.mode) ? error_set(err, ELOOP, "it has become a symlink") : 0;
}

const struct actor_op source_op_locate = {"locate", run_locate};

int source_locate_below(const struct source *source, const char *path, struct error *err)
{
    AUTO_ACTOR_CALL call = {.fds = {source->root}, .fd_count = source->root >= 0, .reply_fd = -1};
    buffer_add_text(&call.request, path);
    return actor_call(source->actor, &source_op_locate, &call, err) < 0 ? -1
                                                                        : take_fd(&call.reply_fd);
}

int source_locate(struct actor *actor, const char *path, struct error *err)
{
    return source_locate_below(&(struct source){actor, -1, false}, path, err);
}

/* The reply is the length of the entry's encoding, that encoding, and the attributes. */
static int run_open(struct actor_call *call, struct error *err)
{
    struct entry entry;
    if (entry_decode(call->request.data, call->request.length, &entry, err) < 0)
        return -1;
    AUTO_FD int dir = -1;
    if (S_ISREG(entry.mode) &&
        (call->reply_fd = mover_open(call->fds[0], entry.path, &entry, err)) < 0)
        return -1;
    if (call->reply_fd < 0 &&
        (dir = dir_open_below(call->fds[0], entry.path, O_PATH | O_DIRECTORY)) < 0)
        return error_sys(err, "cannot open it");

    AUTO_BUFFER encoded = {0};
    entry_encode(&entry, &encoded);
    buffer_add(&call->reply, &encoded.length, sizeof(encoded.length));
    buffer_add(&call->reply, encoded.data, encoded.length);
    if (buffer_check(&encoded, err) < 0)
        return -1;
    return attrs_read(dir >= 0 ? dir : call->reply_fd, XATTRS_USER, &call->reply, err);
}

const struct actor_op source_op_open = {"open", run_open};

void source_file_free(struct source_file *file)
{
    close_fd(&file->fd);
    buffer_free(&file->xattrs);
}

static int call_with_entry(const struct source *source, const struct actor_op *op,
                           const struct entry *entry, struct actor_call *call, struct error *err)
{
    call->fds[call->fd_count++] = source->root;
    entry_encode(entry, &call->request);
    return actor_call(source->actor, op, call, err);
}

int source_open(const struct source *source, const struct entry *listed, struct source_file *file,
                struct error *err)
{
    AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
    size_t length;
    if (call_with_entry(source, &source_op_open, listed, &call, err) < 0)
        return -1;
    if (call.reply.length < sizeof(length))
        return error_set(err, EPROTO, "the user's process gave a malformed answer");
    memcpy(&length, call.reply.data, sizeof(length));
    const char *encoded = call.reply.data + sizeof(length);
    size_t rest = call.reply.length - sizeof(length);
    if (length > rest)
        return error_set(err, EPROTO, "the user's process gave a malformed answer");
    if (entry_decode(encoded, length, &file->entry, err) < 0)
        return -1;
    file->entry.path = listed->path;
    file->entry.target = "";
    file->fd = take_fd(&call.reply_fd);
    buffer_add(&file->xattrs, encoded + length, rest - length);
    return buffer_check(&file->xattrs, err);
}

/* A real open: on some file systems access() is answered by the client alone. */
static int run_check(struct actor_call *call, struct error *err)
{
    struct entry listed;
    if (entry_decode(call->request.data, call->request.length, &listed, err) < 0)
        return -1;
    struct entry found = listed;
    AUTO_FD int fd = mover_open(call->fds[0], listed.path, &found, err);
    if (fd < 0)
        return -1;
    return entry_same_version(&listed, &found) ? 0 : error_set(err, EAGAIN, "it has changed");
}

const struct actor_op source_op_check = {"check", run_check};

int source_may_read(const struct source *source, const struct entry *listed, struct error *err)
{
    AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
    if (source->root < 0 || call_with_entry(source, &source_op_check, listed, &call, err) == 0)
        return 1;
    return source_denied(err) ? 0 : -1;
}

static int run_stat(struct actor_call *call, struct error *err)
{
    struct entry entry = ENTRY_NONE;
    AUTO_FD int dir = dir_open(call->fds[0], "");
    if (dir < 0 || entry_stat(dir, "", ENTRY_FRESH, &entry) < 0)
        return error_sys(err, "cannot open it");
    entry_encode(&entry, &call->reply);
    return 0;
}

const struct actor_op source_op_stat = {"stat", run_stat};

int source_stat_root(struct actor *actor, int root, struct entry *entry, struct error *err)
{
    AUTO_ACTOR_CALL call = {.fds = {root}, .fd_count = 1, .reply_fd = -1};
    if (actor_call(actor, &source_op_stat, &call, err) < 0 ||
        entry_decode(call.reply.data, call.reply.length, entry, err) < 0)
        return -1;
    entry->path = entry->target = "";
    return 0;
}

bool source_denied(const struct error *err)
{
    return err->code == EACCES || err->code == EPERM;
}
