/* HSM states and requests, and a copytool's calls. */
#include <sys/xattr.h>

#include "library.h"

enum { MOST_IDS = 11, MOST_REQUESTED = 50 };

int llapi_hsm_state_get_fd(int fd, struct llapi_user_state *state)
{
    struct call call = {.name = "state"};
    int result = double_call(fd, &call);
    *state = (struct llapi_user_state){.flags = (uint32_t)call.number[0],
                                       .archive_id = (uint32_t)call.number[1]};
    return result;
}

int llapi_hsm_state_set_fd(int fd, uint64_t set, uint64_t clear, uint32_t id)
{
    return double_call(fd, CALL("set_state", set, clear, id));
}

int llapi_hsm_data_version_set(int fd, uint64_t version)
{
    return version ? double_call(fd, CALL("set_archived_version", version)) : -EINVAL;
}

int llapi_hsm_current_action(const char *path, struct llapi_current_action *action)
{
    struct call call = {.name = "action"};
    int result = double_call_at(path, &call);
    *action = (struct llapi_current_action){
        (uint32_t)call.number[1], (uint32_t)call.number[0] ?: 1, {0, call.number[2]}};
    return result;
}

int llapi_hsm_request(const char *path, const struct llapi_user_request *request)
{
    struct call call = {"request", {request->action, request->archive_id, request->count}, ""};
    if (request->count > MOST_REQUESTED)
        return -E2BIG;
    for (size_t i = 0; i < request->count; i++)
        memcpy(call.text + i * sizeof(uint64_t), &(uint64_t){ino_of(request->items[i].fid)},
               sizeof(uint64_t));
    return double_call_at(path, &call);
}

int llapi_hsm_import(const char *path, int id, const struct stat *like, unsigned long long size,
                     int first, int count, int pattern, char *pool, struct llapi_fid *fid)
{
    struct stat about;
    AUTO_FD int fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &about) < 0 ||
        double_call(fd, CALL("import", (uint64_t)id, (uint64_t)like->st_size)) < 0 ||
        fchown(fd, like->st_uid, like->st_gid) < 0 || fchmod(fd, like->st_mode & ALLPERMS) < 0 ||
        futimens(fd, (struct timespec[]){like->st_atim, like->st_mtim}) < 0)
        return -errno;
    *fid = fid_of(about.st_ino);
    return 0;
}

struct llapi_copytool {
    int mount, pipe, count, ids[MOST_IDS];
    struct __attribute__((packed)) {
        char head[sizeof(struct llapi_action_list)], name[8];
        struct llapi_action_item item;
    } list;
};

int llapi_hsm_copytool_register(struct llapi_copytool **made, const char *mount, int count,
                                int *ids, int flags)
{
    struct llapi_copytool tool = {.count = count};
    struct call call = {.name = "register"};
    int ends[2];
    for (int i = 0; i < count && i < MOST_IDS; i++) {
        call.number[1 + i] = (uint64_t)(tool.ids[i] = ids[i]);
        tool.count = ids[i] ? tool.count : 0;
    }
    if (count > MOST_IDS || pipe2(ends, flags | O_CLOEXEC) < 0)
        return -EINVAL;
    call.number[0] = (uint64_t)tool.count;
    sprintf(call.text, "%d", ends[1]);
    tool.pipe = ends[0];
    tool.mount = open(mount, O_RDONLY | O_CLOEXEC);
    int result = tool.mount < 0 ? -errno : double_call(tool.mount, &call);
    close(ends[1]);
    if (result < 0) {
        close(tool.pipe);
        close_fd(&tool.mount);
        return result;
    }
    *made = memcpy(malloc(sizeof(tool)), &tool, sizeof(tool));
    return 0;
}

int llapi_hsm_copytool_unregister(struct llapi_copytool **made)
{
    AUTO_FREE struct llapi_copytool *tool = TAKE(*made);
    close(tool->pipe);
    double_call(tool->mount, CALL("unregister", 0));
    return close(tool->mount);
}

int llapi_hsm_copytool_get_fd(struct llapi_copytool *tool)
{
    return tool->pipe;
}

static bool serves(const struct llapi_copytool *tool, uint32_t id)
{
    for (int i = 0; i < tool->count; i++)
        if (tool->ids[i] == (int)id)
            return true;
    return tool->count == 0;
}

int llapi_hsm_copytool_recv(struct llapi_copytool *tool, struct llapi_action_list **list, int *size)
{
    struct order order;
    do {
        ssize_t got = read(tool->pipe, &order, sizeof(order));
        if (got <= 0)
            return got < 0 ? -errno : -ESHUTDOWN;
    } while (!serves(tool, order.archive_id));
    uint32_t action = order.verb == LUSTRE_ARCHIVE   ? LLAPI_ACTION_ARCHIVE
                      : order.verb == LUSTRE_RESTORE ? LLAPI_ACTION_RESTORE
                      : order.verb == LUSTRE_REMOVE  ? LLAPI_ACTION_REMOVE
                                                     : LLAPI_ACTION_CANCEL;
    *list = (void *)&tool->list;
    **list = (struct llapi_action_list){.version = 1, .count = 1, .archive_id = order.archive_id};
    memcpy(tool->list.name, FSNAME, sizeof(FSNAME));
    tool->list.item = (struct llapi_action_item){sizeof(tool->list.item),
                                                 action,
                                                 fid_of(order.ino),
                                                 fid_of(order.ino),
                                                 {0, UINT64_MAX},
                                                 order.cookie,
                                                 0};
    *size = sizeof(tool->list);
    return 0;
}

struct llapi_copy {
    int mount, fd;
    uint64_t cookie, version, filled;
};

static int open_volatile(struct llapi_copy *copy, int flags)
{
    char name[64];
    struct stat about;
    snprintf(name, sizeof(name), VOLATILE_NAME "::%lx", copy->cookie);
    AUTO_FD int fd = openat(copy->mount, name,
                            O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | (flags & ~O_ACCMODE), 0600);
    if (fd < 0 || fstat(fd, &about) < 0)
        return -1;
    copy->filled = about.st_ino;
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int llapi_hsm_action_begin(struct llapi_copy **made, const struct llapi_copytool *tool,
                           const struct llapi_action_item *item, int mdt, int flags,
                           bool has_failed)
{
    struct llapi_copy copy = {tool->mount, -1, item->cookie, 0, 0};
    if (!has_failed &&
        (item->action == LLAPI_ACTION_ARCHIVE || item->action == LLAPI_ACTION_RESTORE)) {
        AUTO_FD int file = double_open_fid(tool->mount, item->fid, O_RDONLY | O_NONBLOCK);
        if (file < 0 || llapi_get_data_version(file, &copy.version, 0) < 0 ||
            double_call(tool->mount, CALL("progress", item->cookie, 0)) < 0)
            return -errno;
        copy.fd = item->action == LLAPI_ACTION_ARCHIVE ? fcntl(file, F_DUPFD_CLOEXEC, 0)
                                                       : open_volatile(&copy, flags);
        if (copy.fd < 0)
            return -errno;
    }
    *made = memcpy(malloc(sizeof(copy)), &copy, sizeof(copy));
    return 0;
}

int llapi_hsm_action_get_fd(const struct llapi_copy *copy)
{
    return copy->fd < 0 ? -EINVAL : dup(copy->fd);
}

int llapi_hsm_action_progress(struct llapi_copy *copy, const struct llapi_extent *extent,
                              uint64_t total, int flags)
{
    return double_call(copy->mount, CALL("progress", copy->cookie, extent->length));
}

int llapi_hsm_action_end(struct llapi_copy **made, const struct llapi_extent *extent, int flags,
                         int code)
{
    AUTO_FREE struct llapi_copy *copy = TAKE(*made);
    AUTO_FD int fd = copy->fd;
    return double_call(copy->mount,
                       CALL("end", copy->cookie, (uint64_t)abs(code), copy->version, copy->filled));
}

/* No events are written. */
int llapi_hsm_register_event_fifo(const char *path)
{
    return -EOPNOTSUPP;
}

int llapi_hsm_unregister_event_fifo(const char *path)
{
    return -EOPNOTSUPP;
}

int llapi_get_lum_file_fd(int dir, const char *name, uint64_t *valid, struct statx *about,
                          void *layout, size_t room)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", dir, name);
    if (about && statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, about) < 0)
        return -errno;
    if (valid)
        *valid = UINT64_MAX;
    return layout && lgetxattr(path, "lustre.lov", layout, room) < 0 && errno != ENODATA ? -errno
                                                                                         : 0;
}
