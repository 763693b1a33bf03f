/* Directories, with .lustre/fid, and extended attributes. */
#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/path.h"
#include "double.h"

/* The kernel lets a directory have one name, so one that is reached by FID has a second id. */
static const fuse_ino_t BY_FID = 1ULL << 62;

static struct node *root, *hidden, *by_fid;

struct node *node_of(fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? root : node_find(id & ~BY_FID);
}

static struct fuse_entry_param entry_of(const struct node *node, fuse_ino_t parent)
{
    struct fuse_entry_param entry = {.ino = node->ino};
    node_stat(node, &entry.attr);
    if (S_ISDIR(entry.attr.st_mode) && (parent & BY_FID || parent == by_fid->ino))
        entry.ino |= BY_FID;
    return entry;
}

static void reply_entry(fuse_req_t req, const struct node *node, fuse_ino_t parent)
{
    if (node)
        fuse_reply_entry(req, (struct fuse_entry_param[]){entry_of(node, parent)});
    else
        fuse_reply_err(req, errno);
}

static struct node *find_fid(const char *text)
{
    struct node *node = node_find(ino_of_text(text));
    errno = ENOENT;
    return node && (node->links || node->opens > 0 || node == root) ? node : NULL;
}

static void look_up(fuse_req_t req, fuse_ino_t id, const char *name)
{
    struct node *parent = node_of(id);
    reply_entry(req, parent == by_fid ? find_fid(name) : node_at(parent->fd, name), id);
}

/* Takes in what a system call has just made, unless its `result` says that it failed. */
static struct node *adopt(fuse_req_t req, int result, struct node *parent, const char *name,
                          enum record_type type)
{
    struct stat above;
    if (result < 0 || fstat(parent->fd, &above) < 0)
        return NULL;
    struct node *node = node_at(parent->fd, name);
    const struct fuse_ctx *who = fuse_req_ctx(req);
    fchownat(node->fd, "", who->uid, above.st_mode & S_ISGID ? above.st_gid : who->gid,
             AT_EMPTY_PATH);
    node->mdt = parent->next_mdt >= 0 ? parent->next_mdt : parent->mdt;
    parent->next_mdt = -1;
    if (type == MKDIR)
        node->striping = parent->striping;
    if (strncmp(name, VOLATILE_NAME, strlen(VOLATILE_NAME)) == 0) {
        unlinkat(parent->fd, name, 0);
    } else {
        node_link(node, parent, name);
        changelog_add(type, 0, node, parent, name);
    }
    return node;
}

static void make_node(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode, dev_t device)
{
    struct node *parent = node_of(id);
    enum record_type type = S_ISREG(mode) ? CREAT : MKNOD;
    reply_entry(req, adopt(req, mknodat(parent->fd, name, mode, device), parent, name, type), id);
}

static void make_dir(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode)
{
    struct node *parent = node_of(id);
    reply_entry(req, adopt(req, mkdirat(parent->fd, name, mode), parent, name, MKDIR), id);
}

static void make_symlink(fuse_req_t req, const char *target, fuse_ino_t id, const char *name)
{
    struct node *parent = node_of(id);
    reply_entry(req, adopt(req, symlinkat(target, parent->fd, name), parent, name, SLINK), id);
}

static void create(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode,
                   struct fuse_file_info *file)
{
    struct node *parent = node_of(id);
    struct node *node = adopt(req, mknodat(parent->fd, name, mode, 0), parent, name, CREAT);
    if (!node) {
        fuse_reply_err(req, errno);
        return;
    }
    data_open(node, file);
    fuse_reply_create(req, (struct fuse_entry_param[]){entry_of(node, id)}, file);
}

static void make_link(fuse_req_t req, fuse_ino_t old, fuse_ino_t id, const char *name)
{
    struct node *node = node_of(old), *parent = node_of(id);
    bool is_made = linkat(node->fd, "", parent->fd, name, AT_EMPTY_PATH) == 0;
    if (is_made) {
        node_link(node, parent, name);
        changelog_add(HLINK, 0, node, parent, name);
    }
    reply_entry(req, is_made ? node : NULL, id);
}

/* Returns the record's flags: whether that was its last name, and whether it leaves a copy. */
static unsigned drop_name(struct node *node, const struct node *parent, const char *name)
{
    node_unlink(node, parent, name);
    return node->links ? 0 : node->flags & LUSTRE_EXISTS ? 3 : 1;
}

static void remove_name(fuse_req_t req, fuse_ino_t id, const char *name)
{
    struct node *parent = node_of(id), *node = node_at(parent->fd, name);
    struct stat about;
    bool is_dir = node && fstat(node->fd, &about) == 0 && S_ISDIR(about.st_mode);
    int code = node && unlinkat(parent->fd, name, is_dir ? AT_REMOVEDIR : 0) == 0 ? 0 : errno;
    if (node && code == 0)
        changelog_add(is_dir ? RMDIR : UNLNK, drop_name(node, parent, name), node, parent, name);
    fuse_reply_err(req, code);
}

static void move_name(fuse_req_t req, fuse_ino_t id, const char *name, fuse_ino_t new_id,
                      const char *new_name, unsigned flags)
{
    struct node *from = node_of(id), *to = node_of(new_id);
    struct node *node = node_at(from->fd, name), *victim = node_at(to->fd, new_name);
    /* Lustre knows none of renameat2's flags. */
    int code = flags ? EINVAL : renameat(from->fd, name, to->fd, new_name) < 0 ? errno : 0;
    if (code == 0) {
        changelog_add(RENME, victim ? drop_name(victim, to, new_name) : 0, victim, to, new_name);
        changelog_add_source(node, from, name);
        node_unlink(node, from, name);
        node_link(node, to, new_name);
    }
    fuse_reply_err(req, code);
}

static void read_link(fuse_req_t req, fuse_ino_t id)
{
    char target[PATH_MAX + 1] = "";
    if (readlinkat(node_of(id)->fd, "", target, PATH_MAX) < 0)
        fuse_reply_err(req, errno);
    else
        fuse_reply_readlink(req, target);
}

static void read_dir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    AUTO_FREE char *out = malloc(size);
    DIR *dir = opendir(path_of_fd(node_of(id)->fd).text);
    size_t used = 0;
    if (dir && offset)
        seekdir(dir, offset);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct stat about = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
        if (entry->d_ino == hidden->ino)
            continue;
        size_t needed =
            fuse_add_direntry(req, out + used, size - used, entry->d_name, &about, entry->d_off);
        if (needed > size - used)
            break;
        used += needed;
    }
    if (dir)
        closedir(dir);
    fuse_reply_buf(req, out, used);
}

static bool is_layout(const char *name)
{
    return strcmp(name, "lustre.lov") == 0 || strcmp(name, "trusted.lov") == 0;
}

static void reply_value(fuse_req_t req, const char *value, ssize_t length, size_t room)
{
    if (length < 0 || (room > 0 && (size_t)length > room))
        fuse_reply_err(req, length < 0 ? errno : ERANGE);
    else if (room == 0)
        fuse_reply_xattr(req, (size_t)length);
    else
        fuse_reply_buf(req, value, (size_t)length);
}

static void get_xattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t room)
{
    const struct node *node = node_of(id);
    char value[XATTR_SIZE_MAX];
    errno = ENODATA;
    if (is_layout(name))
        reply_value(req, value, layout_get(node, value), room);
    else
        reply_value(req, value, getxattr(path_of_fd(node->fd).text, name, value, sizeof(value)),
                    room);
}

static void list_xattrs(fuse_req_t req, fuse_ino_t id, size_t room)
{
    static const char own[] = "lustre.lov\0trusted.lov";
    const struct node *node = node_of(id);
    char names[XATTR_LIST_MAX + sizeof(own)];
    ssize_t length = listxattr(path_of_fd(node->fd).text, names, XATTR_LIST_MAX);
    if (length >= 0 && node->striping.count > 0) {
        memcpy(names + length, own, sizeof(own));
        length += (ssize_t)(fuse_req_ctx(req)->uid == 0 ? sizeof(own) : strlen(own) + 1);
    }
    reply_value(req, names, length, room);
}

static void reply_changed(fuse_req_t req, const struct node *node, int result)
{
    int code = result < 0 ? errno : 0;
    if (code == 0)
        changelog_add(XATTR, 0, node, NULL, "");
    fuse_reply_err(req, code);
}

static void set_xattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
                      size_t size, int flags)
{
    struct node *node = node_of(id);
    if (is_layout(name))
        fuse_reply_err(req, layout_set(node, value, size));
    else
        reply_changed(req, node, setxattr(path_of_fd(node->fd).text, name, value, size, flags));
}

static void remove_xattr(fuse_req_t req, fuse_ino_t id, const char *name)
{
    reply_changed(req, node_of(id), removexattr(path_of_fd(node_of(id)->fd).text, name));
}

static void measure(fuse_req_t req, fuse_ino_t id)
{
    struct statvfs about;
    fstatvfs(root->fd, &about);
    about.f_files = LUSTRE_MAGIC;
    about.f_ffree = LUSTRE_MAGIC / 2;
    fuse_reply_statfs(req, &about);
}

void names_start(struct fuse_lowlevel_ops *ops, const char *dir)
{
    root = node_at(AT_FDCWD, dir);
    if (!root || mkdirat(root->fd, ".lustre", 0555) < 0 ||
        mkdirat(root->fd, ".lustre/fid", 0100) < 0)
        exit(1);
    hidden = node_at(root->fd, ".lustre");
    by_fid = node_at(hidden->fd, "fid");
    ops->lookup = look_up;
    ops->mknod = make_node;
    ops->mkdir = make_dir;
    ops->symlink = make_symlink;
    ops->create = create;
    ops->link = make_link;
    ops->unlink = ops->rmdir = remove_name;
    ops->rename = move_name;
    ops->readlink = read_link;
    ops->readdir = read_dir;
    ops->getxattr = get_xattr;
    ops->listxattr = list_xattrs;
    ops->setxattr = set_xattr;
    ops->removexattr = remove_xattr;
    ops->statfs = measure;
}
