#include "cache/logs.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "cache/skeleton.h"
#include "net/client.h"

/* On the file, not in a job's record, since several jobs may write one file. */
#define SENT_ATTRIBUTE "trusted.millrace.sent"

enum { PIECE_BYTES = 4 << 20 };

/* The request is 'c' to create the file or '-', its path, a NUL and the text. */
static int run_append(struct actor_call *call, struct error *err)
{
    struct entry file;
    if (call->request.length < 2)
        return error_set(err, EPROTO, "a malformed request");
    bool creates = *call->request.data == 'c';
    const char *path = call->request.data + 1;
    size_t skip = strlen(path) + 2;
    int flags = O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC;
    AUTO_FD int fd = open(path, flags | (creates ? O_CREAT : 0), 0644);
    if (fd < 0 || skip > call->request.length || entry_stat(fd, "", ENTRY_CACHED, &file) < 0)
        return error_sys(err, "cannot append to %s", path);
    if (!S_ISREG(file.mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);
    if (io_write(fd, call->request.data + skip, call->request.length - skip) < 0 ||
        (creates && io_sync(fd) < 0))
        return error_sys(err, "cannot append to %s", path);
    return 0;
}

const struct actor_op logs_op_append = {"append", run_append};

int logs_append(struct actor *actor, const char *file, const struct buffer *text, bool create,
                struct error *err)
{
    AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
    buffer_printf(&call.request, "%c%s", create ? 'c' : '-', file);
    buffer_add(&call.request, "", 1);
    buffer_add(&call.request, text->data, text->length);
    return actor_call(actor, &logs_op_append, &call, err);
}

static int send_text(struct uplink *uplink, const char *file, const struct buffer *text,
                     struct error *err)
{
    json_t *arguments =
        json_pack("{so sI sI}", "file", json_bytes(file), "uid", (json_int_t)uplink->job->uid,
                  "gid", (json_int_t)uplink->job->gid);
    json_auto_t *receipt = uplink_call(uplink, "append", arguments, text, err);
    return receipt ? 0 : -1;
}

static int make_local(const char *top, const struct job *job, const char *file, struct error *err)
{
    struct entry found;
    AUTO_FD int dir = skeleton_make_parent(top, file, err);
    if (dir < 0)
        return -1;
    AUTO_FD int fd = io_create(dir, path_name(file), 0600);
    if (fd >= 0)
        return fchown(fd, (uid_t)job->uid, (gid_t)job->gid) < 0 ? error_sys(err, "%s", file) : 0;
    if (errno != EEXIST || entry_stat(dir, path_name(file), ENTRY_CACHED, &found) < 0)
        return error_sys(err, "cannot make %s", file);
    return S_ISREG(found.mode) && (int64_t)found.uid == job->uid
               ? 0
               : error_set(err, EEXIST, "another job on this node is using the name %s", file);
}

void logs_prepare(struct uplink *uplink, struct job *job)
{
    AUTO_STRINGS wanted = job->logs;
    job->logs = (struct strings){0};
    for (size_t i = 0; i < wanted.count; i++) {
        struct error err;
        const char *file = wanted.items[i];
        const char *top = skeleton_top(uplink->config, file);
        /* While the gateway is away the job should still run, if only to say so in this file. */
        if (top &&
            ((send_text(uplink, file, &(struct buffer){0}, &err) < 0 && !client_may_retry(&err)) ||
             make_local(top, job, file, &err) < 0 || strings_add(&job->logs, file, &err) < 0))
            job_warn(job, "Slurm will not be able to open its output file: %s", err.text);
    }
}

static int send_file(struct uplink *uplink, const char *file, struct error *err)
{
    AUTO_BUFFER piece = {0};
    struct entry local = ENTRY_NONE;
    uint64_t sent = 0;
    AUTO_FD int fd = dir_open_canonical(file, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || entry_stat(fd, "", ENTRY_CACHED, &local) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open it");
    if ((int64_t)local.uid != uplink->job->uid)
        return 0;
    if (fgetxattr(fd, SENT_ATTRIBUTE, &sent, sizeof(sent)) < 0 || sent > local.size)
        sent = 0;
    for (; sent < local.size; buffer_truncate(&piece, 0)) {
        size_t length = MIN(local.size - sent, PIECE_BYTES);
        char *space = buffer_extend(&piece, length);
        if (!space || io_read_at(fd, space, length, (off_t)sent) != (ssize_t)length)
            return error_set(err, EIO, "cannot read it");
        if (send_text(uplink, file, &piece, err) < 0)
            return -1;
        sent += length;
        if (fsetxattr(fd, SENT_ATTRIBUTE, &sent, sizeof(sent), 0) < 0)
            return error_sys(err, "cannot note how much of it has been sent");
    }
    return 0;
}

int logs_send(struct uplink *uplink, const struct job *job, struct error *err)
{
    for (size_t i = 0; i < job->logs.count; i++)
        if (send_file(uplink, job->logs.items[i], err) < 0)
            return error_wrap(err, "%s was not written back, and is safe at that path on the node",
                              job->logs.items[i]);
    return 0;
}

static bool is_used_by_another(const struct cache *cache, const struct job *job, const char *file)
{
    AUTO_STRINGS keys = {0};
    struct error ignored;
    bool is_used = dir_list(cache->jobs, &keys, &ignored) < 0;
    for (size_t i = 0; i < keys.count && !is_used; i++) {
        AUTO(job) other = job_open(cache, keys.items[i], JOB_READ, &ignored);
        is_used = other && other->state != JOB_DONE && strcmp(other->key, job->key) != 0 &&
                  strings_contain(&other->logs, file);
    }
    return is_used;
}

void logs_remove(const struct cache *cache, const struct job *job)
{
    for (size_t i = 0; job->twin && i < job->logs.count; i++) {
        const char *file = job->logs.items[i];
        const char *top = skeleton_top(cache->config, file);
        AUTO_FD int root = top ? dir_open_canonical(top, O_PATH | O_DIRECTORY) : -1;
        AUTO_FD int dir = root < 0 ? -1 : dir_open_parent(root, path_below(top, file));
        struct entry local;
        if (dir >= 0 && dir_is_local(dir) &&
            entry_stat(dir, path_name(file), ENTRY_CACHED, &local) == 0 &&
            (int64_t)local.uid == job->uid && !is_used_by_another(cache, job, file))
            io_unlink(dir, path_name(file), 0);
    }
}
