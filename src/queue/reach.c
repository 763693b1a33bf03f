/* The kernel decides, for an actor that has become the ticket's user. It is asked by whole paths,
 * and says which file it found, so a rename during the walk cannot lend one file's rights to
 * another. */
#include "queue/reach.h"

#include <string.h>
#include <sys/mman.h>

#include "base/dir.h"
#include "base/log.h"
#include "base/path.h"
#include "base/process.h"
#include "hsm/released.h"
#include "move/attrs.h"
#include "queue/lookup.h"

struct reach {
    const struct config *config;
    const struct ticket *ticket;
    struct fs *fs;
    struct actor *actor; /* NULL: it covers everything */
    struct lookup *lookup;
};

struct answer {
    int code; /* an errno value, or 0 */
    uint64_t dev;
    uint64_t ino;
};

/* The request is a digit, the mode for access(), and an absolute path unless a file comes with it.
 * Nothing is opened, which would wake a gate. */
static int run_access(struct actor_call *call, struct error *err)
{
    const char *request = buffer_text(&call->request);
    struct entry found = ENTRY_NONE;
    if (!*request)
        return error_set(err, EINVAL, "a request is empty");
    int mode = *request - '0';
    AUTO_FD int named = call->fd_count ? -1 : dir_open_canonical(request + 1, O_PATH);
    int fd = call->fd_count ? call->fds[0] : named;
    bool may = fd >= 0 && entry_stat(fd, "", ENTRY_CACHED, &found) == 0 &&
               (mode == F_OK || access(path_of_fd(fd).text, mode) == 0);
    struct answer *answer = (struct answer *)buffer_extend(&call->reply, sizeof(*answer));
    if (answer)
        *answer = (struct answer){may ? 0 : errno, found.dev, found.ino};
    return buffer_check(&call->reply, err);
}

const struct actor_op reach_op = {"access", run_access};

struct actor *reach_actor(uid_t uid, gid_t gid, struct error *err)
{
    if (uid == geteuid())
        return actor_self(err);
    AUTO_FREE char *worker = process_find_own("millrace-worker", MILLRACE_LIBDIR, err);
    struct actor *actor = worker ? actor_start(worker, uid, gid, err) : NULL;
    if (actor)
        actor_forbid_stops(actor);
    return actor;
}

struct reach *reach_open(const struct config *config, const struct ticket *ticket,
                         struct error *err)
{
    AUTO(reach) reach = malloc(sizeof(*reach));
    if (!reach) {
        error_memory(err);
        return NULL;
    }
    *reach = (struct reach){config, .ticket = ticket};
    if (ticket->reach != REACH_ALL &&
        (!(reach->fs = fs_open(config->filesystem.path, err)) ||
         !(reach->lookup = lookup_open(config, 0, log_reporter, err)) ||
         !(reach->actor = reach_actor((uid_t)ticket->uid, (gid_t)ticket->gid, err))))
        return NULL;
    return TAKE(reach);
}

void reach_close(struct reach *reach)
{
    cleanup_lookup(&reach->lookup);
    cleanup_actor(&reach->actor);
    cleanup_fs(&reach->fs);
    free(reach);
}

/* About `path` in the tree or, if that is NULL, about `fd`. */
static int ask(struct reach *reach, const char *path, int fd, int mode, struct answer *answer,
               struct error *err)
{
    AUTO_ACTOR_CALL call = {.fds = {fd}, .fd_count = !path, .reply_fd = -1};
    buffer_printf(&call.request, "%d", mode);
    if (path)
        buffer_printf(&call.request, "%s%s%s", fs_path(reach->fs),
                      *path && fs_path(reach->fs)[1] ? "/" : "", path);
    if (actor_call(reach->actor, &reach_op, &call, err) < 0)
        return -1;
    if (call.reply.length != sizeof(*answer))
        return error_set(err, EPROTO, "an actor's answer is malformed");
    memcpy(answer, call.reply.data, sizeof(*answer));
    errno = answer->code;
    return errno == 0 || errno == EACCES || errno == EPERM || dir_is_absent(errno)
               ? 0
               : error_sys(err, "cannot learn what its user may do");
}

static int may(struct reach *reach, const struct entry *entry, int mode, struct error *err)
{
    struct answer answer;
    if (ask(reach, entry->path, -1, mode, &answer, err) < 0)
        return -1;
    return answer.code == 0 && answer.dev == entry->dev && answer.ino == entry->ino;
}

/* That nothing is there is no secret from a user who could look. */
int reach_starts(struct reach *reach, const char *path, struct error *err)
{
    struct answer answer = {0};
    if (reach->actor && ask(reach, path, -1, F_OK, &answer, err) < 0)
        return -1;
    return answer.code == 0 || dir_is_absent(answer.code);
}

int reach_enters(struct reach *reach, const struct walk_item *item, struct error *err)
{
    return reach->actor ? may(reach, &item->entry, R_OK | X_OK, err) : 1;
}

static struct archive *archive_for(struct reach *reach, int64_t id, struct error *err)
{
    const struct archive_config *which = archive_config_find(reach->config->archives, id, err);
    if (!which)
        err->code = ENOKEY;
    return which ? lookup_archive(reach->lookup, which, err) : NULL;
}

/* A stub has no mode and no ACL, so the kernel is shown an empty file with those that the archive
 * has. Of the other attributes, that file need hold none. */
static int may_read_node(struct reach *reach, const struct node *node, struct error *err)
{
    AUTO_BUFFER kept = {0};
    struct answer answer;
    struct attrs attrs = {&node->entry, &node->xattrs, XATTRS_USER, ATTRS_EVERYTHING};
    AUTO_FD int fd = memfd_create("stand-in", MFD_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "cannot make a file in memory");
    if ((attrs_apply(fd, &attrs, err) < 0 && err->code != EOPNOTSUPP) ||
        attrs_read(fd, XATTRS_USER, &kept, err) < 0)
        return -1;
    if (attrs_have_acl(&node->xattrs) && !attrs_have_acl(&kept))
        return (int64_t)node->entry.uid == reach->ticket->uid;
    return ask(reach, NULL, fd, R_OK, &answer, err) < 0 ? -1 : answer.code == 0;
}

static int may_read_stub(struct reach *reach, const struct walk_item *item,
                         const struct fs_marker *marker, struct error *err)
{
    AUTO_KNOWN known = {0};
    struct fs_file file;
    int is_seen = may(reach, &item->entry, F_OK, err);
    if (is_seen <= 0)
        return is_seen;
    if (fs_examine(reach->fs, item->dir, item->name, &file) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot examine it");
    struct archive *archive = archive_for(reach, marker->archive_id, err);
    if (archive && released_vouch(archive, &item->entry, file.id, marker, &known, err) == 0)
        return may_read_node(reach, &known.node, err);
    /* Only its owner hears of a stub that stands for nothing. */
    return err->code == ENOKEY ? (int64_t)item->entry.uid == reach->ticket->uid : -1;
}

int reach_covers(struct reach *reach, const struct walk_item *item, struct error *err)
{
    const struct entry *entry = &item->entry;
    struct fs_marker marker;
    if (reach->ticket->reach != REACH_READABLE)
        return !reach->actor || (int64_t)entry->uid == reach->ticket->uid;
    if (S_ISLNK(entry->mode) && fs_stub_parse(entry->target, &marker))
        return may_read_stub(reach, item, &marker, err);
    return may(reach, entry, S_ISLNK(entry->mode) ? F_OK : R_OK, err);
}
