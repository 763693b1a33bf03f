/* A set of attributes is, for each: its name, a NUL, the value's length as 32 bits, the value. */
#include "move/attrs.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

/* Calls on a descriptor refuse O_PATH with EBADF, but its link in /proc reaches the same inode. */
#define ON_FD(call, fd, ...)                                  \
    __extension__({                                           \
        ssize_t result_ = f##call(fd, __VA_ARGS__);           \
        if (result_ < 0 && errno == EBADF)                    \
            result_ = call(path_of_fd(fd).text, __VA_ARGS__); \
        result_;                                              \
    })

enum { USUAL_XATTR_BYTES = 1024 };

static const char *const never_copied[] = {
    "trusted.lov",       "trusted.lma",   "trusted.lmv",       "trusted.dmv",     "trusted.link",
    "trusted.hsm",       "trusted.som",   "trusted.fid",       "trusted.version", "trusted.projid",
    "trusted.glusterfs", "trusted.gfid",  "trusted.gfid2path", "trusted.overlay", "user.overlay",
    "trusted.millrace",  "user.millrace", "security.selinux",  "security.evm",    "trusted.dataver",
};

static bool is_copied(const char *name, enum xattr_scope scope)
{
    for (size_t i = 0; i < COUNT_OF(never_copied); i++) {
        size_t length = strlen(never_copied[i]);
        if (strncmp(name, never_copied[i], length) == 0 && (!name[length] || name[length] == '.'))
            return false;
    }
    if (text_starts_with(name, "user.") || text_starts_with(name, "system.posix_acl_"))
        return true;
    return scope == XATTRS_ALL &&
           (text_starts_with(name, "trusted.") || text_starts_with(name, "security."));
}

/* Fetches a value, or without `name` the list of names. Asking for the size first would be a
 * second round trip, and asking with the largest buffer makes the kernel allocate it. */
static int fetch(int fd, const char *name, struct buffer *out)
{
    for (size_t room = USUAL_XATTR_BYTES;; room = XATTR_SIZE_MAX) {
        buffer_truncate(out, 0);
        char *space = buffer_extend(out, room);
        if (!space)
            return -1;
        ssize_t length =
            name ? ON_FD(getxattr, fd, name, space, room) : ON_FD(listxattr, fd, space, room);
        buffer_truncate(out, length < 0 ? 0 : (size_t)length);
        if (length >= 0 || errno != ERANGE || room == XATTR_SIZE_MAX)
            return length < 0 ? -1 : 0;
    }
}

static int list_names(int fd, enum xattr_scope scope, struct strings *names, struct error *err)
{
    AUTO_BUFFER list = {0};
    if (fetch(fd, NULL, &list) < 0)
        return io_unsupported(errno) ? 0 : error_sys(err, "cannot list its attributes");
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        if (is_copied(list.data + at, scope) && strings_add(names, list.data + at, err) < 0)
            return -1;
    strings_sort(names);
    return 0;
}

enum xattr_scope attrs_own_scope(void)
{
    return geteuid() == 0 ? XATTRS_ALL : XATTRS_USER;
}

void attrs_add(struct buffer *xattrs, const char *name, const void *value, size_t length)
{
    uint32_t stored = htole32((uint32_t)length);
    buffer_add(xattrs, name, strlen(name) + 1);
    buffer_add(xattrs, &stored, sizeof(stored));
    buffer_add(xattrs, value, length);
}

int attrs_read(int fd, enum xattr_scope scope, struct buffer *xattrs, struct error *err)
{
    AUTO_STRINGS names = {0};
    AUTO_BUFFER value = {0};
    if (list_names(fd, scope, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        if (fetch(fd, names.items[i], &value) < 0) {
            if (strcmp(names.items[i], IO_CAPABILITIES) == 0 ? io_lacks_capabilities(errno)
                                                             : errno == ENODATA)
                continue;
            return error_sys(err, "cannot read its attribute %s", names.items[i]);
        }
        attrs_add(xattrs, names.items[i], value.data, value.length);
    }
    return buffer_check(xattrs, err);
}

struct xattr {
    const char *name;
    const char *value;
    uint32_t length;
};

static bool next_xattr(const struct buffer *xattrs, size_t *at, struct xattr *xattr)
{
    if (*at >= xattrs->length)
        return false;
    xattr->name = xattrs->data + *at;
    size_t value_at = *at + strlen(xattr->name) + 1 + sizeof(xattr->length);
    if (value_at > xattrs->length)
        return false;
    xattr->value = xattrs->data + value_at;
    memcpy(&xattr->length, xattr->value - sizeof(xattr->length), sizeof(xattr->length));
    xattr->length = le32toh(xattr->length);
    *at = value_at + xattr->length;
    return *at <= xattrs->length;
}

static bool has_xattr(const struct buffer *xattrs, const char *name)
{
    struct xattr xattr;
    for (size_t at = 0; next_xattr(xattrs, &at, &xattr);)
        if (strcmp(xattr.name, name) == 0)
            return true;
    return false;
}

bool attrs_find(const struct buffer *xattrs, const char *name, void *value, size_t length)
{
    struct xattr xattr;
    for (size_t at = 0; next_xattr(xattrs, &at, &xattr);)
        if (strcmp(xattr.name, name) == 0 && xattr.length == length)
            return memcpy(value, xattr.value, length);
    return false;
}

bool attrs_have_acl(const struct buffer *xattrs)
{
    return has_xattr(xattrs, "system.posix_acl_access");
}

static int set_xattrs(int fd, const struct attrs *attrs, const char *prefix, struct error *err)
{
    int result = 0;
    struct xattr xattr;
    for (size_t at = 0; next_xattr(attrs->xattrs, &at, &xattr);) {
        if (text_starts_with(xattr.name, prefix) && is_copied(xattr.name, attrs->scope) &&
            ON_FD(setxattr, fd, xattr.name, xattr.value, xattr.length, 0) < 0)
            result = error_sys(err, "cannot set its attribute %s", xattr.name);
    }
    return result;
}

static int apply_xattrs(int fd, const struct attrs *attrs, struct error *err)
{
    /* A new file has some already, if its directory has a default ACL. */
    AUTO_STRINGS present = {0};
    if (list_names(fd, attrs->scope, &present, err) < 0)
        return -1;
    for (size_t i = 0; i < present.count; i++) {
        if (!has_xattr(attrs->xattrs, present.items[i]) &&
            ON_FD(removexattr, fd, present.items[i]) < 0 && errno != ENODATA)
            return error_sys(err, "cannot remove its attribute %s", present.items[i]);
    }
    /* ACLs go last, as one may take away the write permission that user.* needs. */
    const char *const order[] = {"user.", "trusted.", "security.", "system."};
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(order); i++)
        result |= set_xattrs(fd, attrs, order[i], err);
    return result;
}

/* Returns the set-id bits that the file must not have. */
static int apply_owner(int fd, const struct entry *entry, struct error *err)
{
    bool is_root = geteuid() == 0;
    if (is_root && fchownat(fd, "", (uid_t)entry->uid, (gid_t)entry->gid, AT_EMPTY_PATH) == 0)
        return 0;
    if (is_root && errno != EPERM && !io_unsupported(errno))
        return error_sys(err, "cannot set its owner");
    int withheld = !is_root && entry->uid == geteuid() ? 0 : S_ISUID;
    if (fchownat(fd, "", (uid_t)-1, (gid_t)entry->gid, AT_EMPTY_PATH) < 0) {
        if (errno != EPERM && !io_unsupported(errno))
            return error_sys(err, "cannot set its group");
        withheld |= S_ISGID;
    }
    return S_ISDIR(entry->mode) ? 0 : withheld;
}

static int apply_times(int fd, const struct entry *entry)
{
    const struct timespec times[] = {entry->atime, entry->mtime};
    if (futimens(fd, times) == 0)
        return 0;
    return errno == EBADF ? utimensat(AT_FDCWD, path_of_fd(fd).text, times, 0) : -1;
}

int attrs_apply(int fd, const struct attrs *attrs, struct error *err)
{
    const struct entry *entry = attrs->entry;
    int withheld = attrs->parts & ATTRS_OWNER ? apply_owner(fd, entry, err) : 0;
    if (withheld < 0)
        return -1;
    bool sets_mode = (attrs->parts & ATTRS_MODE) && !S_ISLNK(entry->mode);
    mode_t mode = (mode_t)entry->mode & 07777 & ~(mode_t)withheld;

    int result = attrs->parts & ATTRS_XATTRS ? apply_xattrs(fd, attrs, err) : 0;
    if (result < 0 && err->code == EACCES && sets_mode && ON_FD(chmod, fd, mode | S_IWUSR) == 0)
        result = apply_xattrs(fd, attrs, err);
    if (result < 0 && err->code != EOPNOTSUPP)
        return -1;
    if (sets_mode && ON_FD(chmod, fd, mode) < 0)
        return error_sys(err, "cannot set its mode");
    if ((attrs->parts & ATTRS_TIMES) && apply_times(fd, entry) < 0)
        return error_sys(err, "cannot set its times");
    return result;
}

int attrs_make_node(int dir, const char *name, const struct entry *entry)
{
    int made = S_ISLNK(entry->mode)
                   ? symlinkat(entry->target, dir, name)
                   : mknodat(dir, name, ((mode_t)entry->mode & S_IFMT) | 0600, entry->rdev);
    struct entry found;
    AUTO_FD int fd = made < 0 ? -1 : openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &found) < 0)
        return -1;
    /* Whoever can write to the directory could have put a file there, to be made its owner. */
    if ((found.mode & S_IFMT) == (entry->mode & S_IFMT) && found.nlink <= 1)
        return take_fd(&fd);
    errno = EAGAIN;
    return -1;
}
