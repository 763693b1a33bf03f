#include "cache/logs.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <xxhash.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cache/skeleton.h"
#include "net/client.h"

/* On the file, not in a job's record, since several jobs may write one file. */
#define SENT_ATTRIBUTE "trusted.millrace.sent"

/* In the directory of a job whose script has begun here. */
#define UMASK_FILE "umask"

enum { PIECE_BYTES = 4 << 20, SAMPLE_BYTES = 4096 };

struct progress {
    uint64_t sent;
    uint64_t sample; /* of what was sent, to tell when the file has been emptied and written anew */
};

static int check_target(const char *path, struct error *err)
{
    struct stat found;
    bool is_directory = !*path_name(path);
    if (stat(path, &found) == 0) {
        if (!is_directory && !S_ISREG(found.st_mode))
            return error_set(err, EINVAL, "%s is not a regular file", path);
        if (access(path, is_directory ? X_OK : W_OK) == 0)
            return 0;
    } else if (errno == ENOENT && !is_directory) {
        AUTO_FREE char *parent = path_parent(path, err);
        if (parent && access(parent, W_OK | X_OK) == 0)
            return 0;
    }
    return error_sys(err, "cannot %s %s", is_directory ? "enter" : "write to", path);
}

static int open_target(const char *path, mode_t mode, struct error *err)
{
    const int flags = O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = open(path, flags | (mode ? 0 : O_NOFOLLOW));
    if (fd < 0 && errno == ENOENT && mode) {
        /* Its directory may have been removed or renamed since the job began. */
        AUTO_FREE char *parent = path_parent(path, err);
        if (!parent || dir_make_all(parent, mode | (mode & 0444) >> 2, err) < 0)
            return -1;
        if ((fd = open(path, flags | O_CREAT | O_EXCL, mode)) >= 0)
            fchmod(fd, mode);
        else if (errno == EEXIST)
            fd = open(path, flags | O_CREAT, mode);
    }
    return fd < 0 ? error_sys(err, "cannot append to %s", path) : fd;
}

/* The request is the mode in octal or '?' for a check, the path, a NUL and the text. */
static int run_append(struct actor_call *call, struct error *err)
{
    struct entry file;
    const char *head = buffer_text(&call->request);
    const char *path = strchr(head, '/');
    size_t skip = strlen(head) + 1;
    if (!path || skip > call->request.length)
        return error_set(err, EPROTO, "a malformed request");
    if (*head == '?')
        return check_target(path, err);
    mode_t mode = (mode_t)strtoul(head, NULL, 8);
    AUTO_FD int fd = open_target(path, mode, err);
    if (fd < 0)
        return -1;
    if (entry_stat(fd, "", ENTRY_CACHED, &file) < 0 || !S_ISREG(file.mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);
    if (io_write(fd, head + skip, call->request.length - skip) < 0 || (mode && io_sync(fd) < 0))
        return error_sys(err, "cannot append to %s", path);
    return 0;
}

const struct actor_op logs_op_append = {"append", run_append};

int logs_append(struct actor *actor, const char *file, const struct buffer *text, mode_t mode,
                struct error *err)
{
    AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
    if (*file != '/')
        return error_set(err, EINVAL, "%s is not a file", file);
    buffer_printf(&call.request, "%o%s", mode, file);
    buffer_add(&call.request, "", 1);
    buffer_add(&call.request, text->data, text->length);
    return actor_call(actor, &logs_op_append, &call, err);
}

int logs_check(struct actor *actor, const char *file, struct error *err)
{
    AUTO_ACTOR_CALL call = ACTOR_CALL_INIT;
    buffer_printf(&call.request, "?%s", file);
    buffer_add(&call.request, "", 1);
    return actor_call(actor, &logs_op_append, &call, err);
}

/* Without `text`, it is a check. */
static int call_gateway(struct uplink *uplink, const char *file, const struct buffer *text,
                        mode_t mode, struct error *err)
{
    json_t *arguments =
        json_pack("{so sI sI si}", "file", json_bytes(file), "uid", (json_int_t)uplink->job->uid,
                  "gid", (json_int_t)uplink->job->gid, "mode", (int)mode);
    json_auto_t *receipt = uplink_call(uplink, text ? "append" : "check", arguments, text, err);
    return receipt ? 0 : -1;
}

/* Where a name leads on this node, whose bare directories have no symlinks among them. */
static char *local_name(const char *file, struct error *err)
{
    char *name = text_format(err, "%s", file);
    for (char *up; name && (up = strstr(name, "/../"));) {
        char *above = up > name ? memrchr(name, '/', (size_t)(up - name)) : NULL;
        memmove(above ? above : up, up + 3, strlen(up + 3) + 1);
    }
    return name;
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

/* The manager has put in the symbols that it knows. */
static bool has_symbol(const char *file)
{
    for (const char *at = file; (at = strchr(at, '%')); at++)
        if (at[1] && strchr("0123456789JNnst", at[1]))
            return true;
    return false;
}

/* Returns 1 if it is to be relayed. */
static int prepare_file(struct uplink *uplink, const struct job *job, const char *file,
                        struct error *err)
{
    AUTO_FREE char *local = local_name(file, err);
    const char *top = local ? skeleton_top(uplink->config, local) : NULL;
    if (!top)
        return local ? 0 : -1;
    if (has_symbol(file))
        job_warn(job,
                 "%s: on a node with no shared mount, the name of an output file may use only %%j, "
                 "%%A, %%a, %%x and %%u",
                 file);
    /* While the gateway is away the job should still run, if only to say so in this file. */
    if (call_gateway(uplink, file, NULL, 0, err) < 0 && !client_may_retry(err))
        return -1;
    return make_local(top, job, local, err) < 0 ? -1 : 1;
}

void logs_prepare(struct uplink *uplink, struct job *job)
{
    struct error err;
    AUTO_STRINGS wanted = job->logs;
    job->logs = (struct strings){0};
    AUTO_FREE char *work_dir = job->work_dir ? text_format(&err, "%s/", job->work_dir) : NULL;
    if (work_dir && call_gateway(uplink, work_dir, NULL, 0, &err) == 0)
        skeleton_add(uplink->config, job->work_dir);
    for (size_t i = 0; i < wanted.count; i++) {
        int kept = prepare_file(uplink, job, wanted.items[i], &err);
        if (kept < 0 || (kept && strings_add(&job->logs, wanted.items[i], &err) < 0))
            job_warn(job, "Slurm will not be able to open its output file: %s", err.text);
    }
}

void logs_note_umask(const struct job *job, pid_t task)
{
    static const char label[] = "\nUmask:\t";
    AUTO_BUFFER status = {0};
    AUTO_BUFFER mask = {0};
    struct error ignored;
    AUTO_FREE char *path = text_format(&ignored, "/proc/%d/status", task);
    const char *found =
        path && file_read(AT_FDCWD, path, LIMIT_CONFIG_BYTES, &status, &ignored) == 0
            ? strstr(buffer_text(&status), label)
            : NULL;
    buffer_printf(&mask, "%.4s", found ? found + strlen(label) : "0077");
    file_replace(job->dir, UMASK_FILE, &mask, 0600, FILE_ATOMIC, &ignored);
}

static uint64_t take_sample(int fd, uint64_t length)
{
    char bytes[2 * SAMPLE_BYTES] = "";
    size_t part = MIN(length, SAMPLE_BYTES);
    io_read_at(fd, bytes, part, 0);
    io_read_at(fd, bytes + part, part, (off_t)(length - part));
    return XXH3_64bits(bytes, 2 * part);
}

static int send_piece(struct uplink *uplink, const char *file, int fd, uint64_t size, mode_t mode,
                      struct progress *progress, struct error *err)
{
    AUTO_BUFFER piece = {0};
    size_t length = MIN(size - progress->sent, PIECE_BYTES);
    char *space = buffer_extend(&piece, length);
    if (!space || io_read_at(fd, space, length, (off_t)progress->sent) != (ssize_t)length)
        return error_set(err, EIO, "cannot read it");
    progress->sent += length;
    progress->sample = take_sample(fd, progress->sent);
    if (call_gateway(uplink, file, &piece, mode, err) < 0)
        return -1;
    if (fsetxattr(fd, SENT_ATTRIBUTE, progress, sizeof(*progress), 0) < 0)
        return error_sys(err, "cannot note how much of it has been sent");
    return 0;
}

static int send_file(struct uplink *uplink, const char *file, struct error *err)
{
    AUTO_BUFFER mask = {0};
    struct entry local = ENTRY_NONE;
    struct progress progress = {0};
    AUTO_FREE char *name = local_name(file, err);
    AUTO_FD int fd = name ? dir_open_canonical(name, O_RDONLY | O_NONBLOCK) : -1;
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || entry_stat(fd, "", ENTRY_CACHED, &local) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open it");
    if ((int64_t)local.uid != uplink->job->uid)
        return 0;
    bool has_begun = file_read(uplink->job->dir, UMASK_FILE, 8, &mask, err) == 0;
    /* Slurm opens it, and may complain in it, a moment before the script's umask is known. */
    if (!has_begun && !uplink->job->ended_at)
        return 0;
    mode_t mode = 0666 & ~(has_begun ? (mode_t)strtoul(buffer_text(&mask), NULL, 8) : 077);
    bool exists = fgetxattr(fd, SENT_ATTRIBUTE, &progress, sizeof(progress)) >= 0;
    if (!exists && io_is_mishap(errno))
        return error_sys(err, "cannot tell how much of it has been sent");
    if (progress.sent > local.size || progress.sample != take_sample(fd, progress.sent))
        progress.sent = 0;
    for (; progress.sent < local.size || (has_begun && !exists); exists = true)
        if (send_piece(uplink, file, fd, local.size, mode, &progress, err) < 0)
            return -1;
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

static bool writes_file(const struct job *job, const char *local)
{
    for (size_t i = 0; i < job->logs.count; i++) {
        AUTO_FREE char *name = local_name(job->logs.items[i], &(struct error){0});
        if (!name || strcmp(name, local) == 0)
            return true;
    }
    return false;
}

/* Whether another job here writes the file `local`, or with NULL, whether there is another. */
static bool is_used_by_another(const struct cache *cache, const struct job *job, const char *local)
{
    AUTO_STRINGS keys = {0};
    struct error ignored;
    bool is_used = dir_list(cache->jobs, &keys, &ignored) < 0;
    for (size_t i = 0; i < keys.count && !is_used; i++) {
        AUTO(job) other = job_open(cache, keys.items[i], JOB_READ, &ignored);
        is_used = other && other->purpose == JOB_RUNS && other->state != JOB_DONE &&
                  strcmp(other->key, job->key) != 0 &&
                  (!local || (other->uid == job->uid && writes_file(other, local)));
    }
    return is_used;
}

void logs_remove(const struct cache *cache, const struct job *job)
{
    struct error ignored;
    /* No job can arrive, and count on a name, between the look at the others and the removal. */
    AUTO_FD int lock = job->twin ? cache_lock(cache, &ignored) : -1;
    for (size_t i = 0; lock >= 0 && i < job->logs.count; i++) {
        AUTO_FREE char *file = local_name(job->logs.items[i], &ignored);
        const char *top = file ? skeleton_top(cache->config, file) : NULL;
        AUTO_FD int root = top ? dir_open_canonical(top, O_PATH | O_DIRECTORY) : -1;
        AUTO_FD int dir = root < 0 ? -1 : dir_open_parent(root, path_below(top, file));
        struct entry local;
        if (dir >= 0 && dir_is_local(dir) &&
            entry_stat(dir, path_name(file), ENTRY_CACHED, &local) == 0 &&
            (int64_t)local.uid == job->uid && !is_used_by_another(cache, job, file))
            io_unlink(dir, path_name(file), 0);
    }
    if (lock >= 0 && !is_used_by_another(cache, job, NULL))
        skeleton_prune(cache->config);
}
