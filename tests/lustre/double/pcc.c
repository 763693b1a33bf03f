/* Each mount's persistent client cache. A backend's rule attaches nothing. */
#include <limits.h>
#include <sys/sendfile.h>

#include "base/path.h"
#include "double.h"
#include "fs/lustre/pcc.h"

enum { MOST_BACKENDS = 8, AUTO_ATTACH = 0xf, TAKES_READ_WRITE = 0x10, TAKES_READ_ONLY = 0x20 };

static struct backend {
    int dir;
    uint64_t rwid, roid, flags; /* no flags: the slot is free */
    char path[1024];
} backends[MOUNTS][MOST_BACKENDS];

#define EACH_BACKEND(at) \
    for (struct backend *at = backends[this_mount]; at < backends[this_mount] + MOST_BACKENDS; at++)

int pcc_data(const struct node *node)
{
    const struct attachment *here = &node->attached[this_mount];
    return here->kind == PCC_READ_WRITE && !here->is_dormant ? here->copy : node->data;
}

static void forget(struct attachment *attachment)
{
    if (attachment->kind != PCC_NONE)
        close(attachment->copy);
    *attachment = (struct attachment){0};
}

void pcc_invalidate(struct node *node)
{
    for (int i = 0; i < MOUNTS; i++)
        forget(&node->attached[i]);
}

void pcc_opened(struct node *node)
{
    struct attachment *here = &node->attached[this_mount];
    struct stat about;
    if (here->is_dormant && fstat(here->copy, &about) == 0 && about.st_nlink == 0)
        forget(here);
    here->is_dormant = false;
}

static int make_copy(const struct backend *backend, const struct node *node)
{
    struct llapi_fid fid = fid_of(node->ino);
    struct stat about;
    char path[64];
    off_t done = 0;
    snprintf(path, sizeof(path), "%04x/" FID_FORMAT, (unsigned)(fid.object ^ fid.sequence) & 0xffff,
             FID_PARTS(fid));
    path[4] = '\0';
    mkdirat(backend->dir, path, 0700);
    path[4] = '/';
    node_stat(node, &about);
    AUTO_FD int copy = openat(backend->dir, path, O_RDWR | O_CREAT | O_TRUNC, 0);
    while (copy >= 0 && done < about.st_size)
        if (sendfile(copy, node->data, &done, (size_t)about.st_size) < 0)
            return -1;
    return copy < 0 || fchown(copy, about.st_uid, about.st_gid) < 0 ? -1 : dup(copy);
}

static const struct backend *find(int kind, uint64_t id)
{
    EACH_BACKEND(at)
    {
        bool reads = kind == PCC_READ_ONLY;
        if (at->flags & (reads ? TAKES_READ_ONLY : TAKES_READ_WRITE) &&
            (id == 0 || id == (reads ? at->roid : at->rwid)))
            return at;
    }
    return NULL;
}

/* KIND ID. The caller has had the file restored. */
static int attach(const struct caller *caller, struct call *call)
{
    struct node *node = caller->node;
    struct attachment *here = &node->attached[this_mount];
    struct stat about;
    int kind = (int)call->number[0];
    const struct backend *backend = find(kind, call->number[1]);
    node_stat(node, &about);
    if (kind == PCC_READ_WRITE && node->writers[0] + node->writers[1] > 1)
        return EBUSY;
    if (kind == PCC_READ_ONLY && caller->who->uid != 0 && caller->who->uid != about.st_uid)
        return EPERM;
    if (here->kind == kind || here->kind == PCC_READ_WRITE)
        return here->kind == PCC_READ_ONLY ? 0 : EEXIST;
    int copy = backend ? make_copy(backend, node) : -1;
    if (copy < 0)
        return backend ? errno : ENOENT;
    if (kind == PCC_READ_WRITE) {
        node->archive_id = node->flags & LUSTRE_EXISTS ? node->archive_id : (uint32_t)backend->rwid;
        node->flags = (node->flags | LUSTRE_EXISTS | LUSTRE_ARCHIVED) & ~(uint32_t)LUSTRE_DIRTY;
        hsm_drop_data(node, about.st_size);
    }
    *here = (struct attachment){kind, copy, false};
    changelog_add(LYOUT, 0, node, NULL, "");
    return 0;
}

/* INO: its kind, and in the text its copy. */
static int get_state(const struct caller *caller, struct call *call)
{
    const struct node *node = node_find(call->number[0]);
    if (!node)
        return ENOENT;
    const struct attachment *here = &node->attached[this_mount];
    call->number[0] = here->is_dormant ? PCC_NONE : (uint64_t)here->kind;
    return call->number[0] && readlink(path_of_fd(here->copy).text, call->text, PATH_MAX) < 0
               ? errno
               : 0;
}

/* INO, and 1 if a read-only copy is to go. Gives what get_state() gave before. */
static int detach(const struct caller *caller, struct call *call)
{
    struct node *node = node_find(call->number[0]);
    int code = get_state(caller, call);
    if (code || call->number[0] == PCC_NONE)
        return code;
    node->attached[this_mount].is_dormant = true;
    return call->number[0] == PCC_READ_ONLY && call->number[1] && unlink(call->text) < 0 ? errno
                                                                                         : 0;
}

/* RWID ROID TAKES_READ_WRITE TAKES_READ_ONLY, and the path. With no word of it, it takes both. */
static int add(const struct caller *caller, struct call *call)
{
    char path[PATH_MAX];
    uint64_t rwid = call->number[0], roid = call->number[1];
    uint64_t kinds =
        (call->number[2] ? TAKES_READ_WRITE : 0) | (call->number[3] ? TAKES_READ_ONLY : 0);
    snprintf(path, sizeof(path), "/proc/%d/root%.1000s", caller->who->pid, call->text);
    EACH_BACKEND(at)
    if (at->flags && (strcmp(at->path, call->text) == 0 || (rwid && at->rwid == rwid) ||
                      (roid && at->roid == roid)))
        return EEXIST;
    EACH_BACKEND(at)
    {
        if (at->flags)
            continue;
        if ((at->dir = open(path, O_PATH | O_DIRECTORY)) < 0)
            return errno;
        kinds = kinds ?: TAKES_READ_WRITE | TAKES_READ_ONLY;
        *at = (struct backend){at->dir, rwid,
                               roid
                                   ?: kinds & TAKES_READ_ONLY ? rwid
                                                              : 0,
                               kinds | AUTO_ATTACH, ""};
        snprintf(at->path, sizeof(at->path), "%.1000s", call->text);
        return 0;
    }
    return ENOSPC;
}

/* The path, or none for all. */
static int drop(const struct caller *caller, struct call *call)
{
    int code = *call->text ? ENOENT : 0;
    EACH_BACKEND(at)
    {
        if (at->flags && (!*call->text || strcmp(at->path, call->text) == 0)) {
            at->flags = 0;
            code = close(at->dir);
        }
    }
    return code;
}

static int list(const struct caller *caller, struct call *call)
{
    char *end = call->text;
    EACH_BACKEND(at)
    if (at->flags)
        end +=
            sprintf(end,
                    "%s  -\n    pccpath: %s\n    hsmtool: posix_v2\n    rwid: %lu\n    roid: %lu\n"
                    "    flags: %lx\n",
                    end == call->text ? "pcc:\n" : "", at->path, at->rwid, at->roid, at->flags);
    return 0;
}

const struct handler pcc_handlers[] = {
    {"attach", attach},
    {"detach", detach},
    {"attached", get_state},
    {"add_backend", add},
    {"drop_backend", drop},
    {"backends", list},
    {0},
};
