/* A file's data and attributes. Whoever touches a released file's data waits for its restore. */
#include "base/path.h"
#include "double.h"

/* O_LOV_DELAY_CREATE, of which FUSE passes on only this bit. */
enum { DELAY_LAYOUT = O_ASYNC };

struct opened {
    bool has_written;
};

struct access {
    struct access *next;
    fuse_req_t req;
    struct node *node;
    void (*run)(const struct access *access);
    struct opened *opened;
    off_t offset;
    size_t size;
    int how;
    struct stat wanted;
    char bytes[];
};

static struct access *waiting;

static void interrupted(fuse_req_t req, void *context)
{
    struct access **at = &waiting;
    while (*at != context)
        at = &(*at)->next;
    *at = (*at)->next;
    fuse_reply_err(req, EINTR);
    free(context);
}

static void begin(struct access like, const char *bytes)
{
    struct access *access = malloc(sizeof(like) + (bytes ? like.size : 0));
    *access = like;
    if (bytes)
        memcpy(access->bytes, bytes, like.size);
    bool is_released = like.node->flags & LUSTRE_RELEASED && pcc_data(like.node) == like.node->data;
    int code = !is_released ? 0 : fuse_req_interrupted(like.req) ? EINTR : hsm_restore(like.node);
    if (is_released && code == 0) {
        access->next = waiting;
        waiting = access;
        fuse_req_interrupt_func(like.req, interrupted, access);
        return;
    }
    if (code)
        fuse_reply_err(like.req, code);
    else
        access->run(access);
    free(access);
}

void data_wake(const struct node *node)
{
    for (struct access **at = &waiting; *at;) {
        if ((*at)->node != node) {
            at = &(*at)->next;
            continue;
        }
        AUTO_FREE struct access *access = *at;
        *at = access->next;
        if (node->flags & LUSTRE_RELEASED)
            fuse_reply_err(access->req, ENODATA);
        else
            access->run(access);
    }
}

static struct opened *opened_of(const struct fuse_file_info *file)
{
    return (struct opened *)file->fh; /* NOLINT(performance-no-int-to-ptr): FUSE keeps a number. */
}

void data_open(struct node *node, struct fuse_file_info *file)
{
    file->fh = (uintptr_t)calloc(1, sizeof(struct opened));
    file->direct_io = true;
    node->opens++;
    node->writers[this_mount] += (file->flags & O_ACCMODE) != O_RDONLY;
    pcc_opened(node);
    if (file->flags & O_ACCMODE && !(file->flags & DELAY_LAYOUT))
        layout_give(node);
}

static void open_file(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
    data_open(node_of(id), file);
    fuse_reply_open(req, file);
}

static void close_file(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
    struct node *node = node_of(id);
    AUTO_FREE struct opened *opened = opened_of(file);
    node->opens--;
    node->writers[this_mount] -= (file->flags & O_ACCMODE) != O_RDONLY;
    if (opened->has_written)
        hsm_dirty(node);
    if (file->flags & O_ACCMODE && node->links)
        changelog_add(CLOSE, (unsigned)(file->flags + 1) & O_ACCMODE, node, NULL, "");
    fuse_reply_err(req, 0);
}

static void note_write(const struct access *access)
{
    layout_give(access->node);
    if (pcc_data(access->node) == access->node->data)
        node_changed(access->node);
    utimensat(AT_FDCWD, path_of_fd(access->node->fd).text,
              (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}}, 0);
    if (access->opened)
        access->opened->has_written = true;
}

static void run_read(const struct access *access)
{
    AUTO_FREE char *bytes = malloc(access->size);
    ssize_t got = pread(pcc_data(access->node), bytes, access->size, access->offset);
    fuse_reply_buf(access->req, bytes, (size_t)got);
}

static void read_file(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                      struct fuse_file_info *file)
{
    begin((struct access){NULL, req, node_of(id), run_read, NULL, offset, size}, NULL);
}

static void run_write(const struct access *access)
{
    int fd = pcc_data(access->node);
    off_t offset = access->how & O_APPEND ? lseek(fd, 0, SEEK_END) : access->offset;
    note_write(access);
    fuse_reply_write(access->req, (size_t)pwrite(fd, access->bytes, access->size, offset));
}

static void write_file(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    begin((struct access){NULL, req, node_of(id), run_write, opened_of(file), offset, size,
                          file->flags},
          bytes);
}

static void run_seek(const struct access *access)
{
    off_t found = lseek(pcc_data(access->node), access->offset, access->how);
    if (found < 0)
        fuse_reply_err(access->req, errno);
    else
        fuse_reply_lseek(access->req, found);
}

static void seek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                 struct fuse_file_info *file)
{
    begin((struct access){NULL, req, node_of(id), run_seek, NULL, offset, 0, whence}, NULL);
}

static void get_attributes(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file)
{
    struct stat about;
    node_stat(node_of(id), &about);
    fuse_reply_attr(req, &about, 0);
}

static void run_change(const struct access *access)
{
    const struct stat *wanted = &access->wanted;
    struct node *node = access->node;
    struct timespec kept = {.tv_nsec = UTIME_OMIT};
    struct timespec times[] = {access->how & FUSE_SET_ATTR_ATIME ? wanted->st_atim : kept,
                               access->how & FUSE_SET_ATTR_MTIME ? wanted->st_mtim : kept};
    bool is_truncated =
        access->how & FUSE_SET_ATTR_SIZE && ftruncate(pcc_data(node), wanted->st_size) == 0;
    if (is_truncated) {
        note_write(access);
        hsm_dirty(node);
    }
    if (access->how & (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        fchownat(node->fd, "", access->how & FUSE_SET_ATTR_UID ? wanted->st_uid : (uid_t)-1,
                 access->how & FUSE_SET_ATTR_GID ? wanted->st_gid : (gid_t)-1, AT_EMPTY_PATH);
    if (access->how & FUSE_SET_ATTR_MODE)
        chmod(path_of_fd(node->fd).text, wanted->st_mode);
    utimensat(node->fd, "", times, AT_EMPTY_PATH);
    if (node->links)
        changelog_add(is_truncated                        ? TRUNC
                      : access->how & FUSE_SET_ATTR_MTIME ? MTIME
                                                          : SATTR,
                      0, node, NULL, "");
    get_attributes(access->req, node->ino, NULL);
}

static void set_attributes(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int which,
                           struct fuse_file_info *file)
{
    struct access access = {NULL, req, node_of(id), run_change, .how = which, .wanted = *wanted};
    if (!(which & FUSE_SET_ATTR_SIZE)) {
        run_change(&access);
        return;
    }
    /* A released file has its new size and mtime before its old data is asked for. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}};
    if (access.node->flags & LUSTRE_RELEASED &&
        (ftruncate(pcc_data(access.node), wanted->st_size) < 0 ||
         utimensat(access.node->fd, "", times, AT_EMPTY_PATH) < 0))
        fuse_reply_err(req, errno);
    else
        begin(access, NULL);
}

void data_start(struct fuse_lowlevel_ops *ops)
{
    ops->open = open_file;
    ops->release = close_file;
    ops->read = read_file;
    ops->write = write_file;
    ops->lseek = seek;
    ops->getattr = get_attributes;
    ops->setattr = set_attributes;
}
