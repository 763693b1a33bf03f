/* The fanotify group and its marks. Only released files have one, so others cost nothing. */
#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/path.h"
#include "gate/gate.h"

/* Directories wait as handles, so that no depth can exhaust the stack or the descriptors. */
struct search {
    const struct gate *gate;
    int dir;
    struct buffer waiting;
};

static int add_directory(struct search *search, const char *name, struct error *err)
{
    union handle handle;
    if (dir_handle(search->dir, name, &handle) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot examine the directory %s", name);
    buffer_add(&search->waiting, &handle, sizeof(handle));
    return buffer_check(&search->waiting, err);
}

static int visit(void *context, const char *name, unsigned char type, struct error *err)
{
    struct search *search = context;
    const struct gate_pass *pass = &search->gate->pass;
    struct stat found;
    if (type == DT_UNKNOWN) {
        if (fstatat(search->dir, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT ? 0 : error_sys(err, "cannot examine %s", name);
        type = (unsigned char)IFTODT(found.st_mode);
    }
    if (type != DT_REG)
        return type == DT_DIR ? add_directory(search, name, err) : 0;
    char path[sizeof(struct fd_path) + NAME_MAX + 1];
    snprintf(path, sizeof(path), "%s/%s", path_of_fd(search->dir).text, name);
    if (lgetxattr(path, GATE_MARKER, NULL, 0) >= 0 &&
        fanotify_mark(pass->group, FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW, pass->terms.events,
                      search->dir, name) == 0)
        return 0;
    return errno == ENODATA || errno == ENOENT ? 0 : error_sys(err, "cannot guard %s", name);
}

static int search_next(struct search *search, int root, struct error *err)
{
    union handle handle;
    struct stat found;
    size_t rest = search->waiting.length - sizeof(handle);
    memcpy(&handle, search->waiting.data + rest, sizeof(handle));
    buffer_truncate(&search->waiting, rest);
    AUTO_FD int dir = search->dir =
        open_by_handle_at(root, &handle.head, O_RDONLY | O_DIRECTORY | O_NOATIME | O_CLOEXEC);
    if (dir < 0 || fstat(dir, &found) < 0)
        return errno == ESTALE ? 0 : error_sys(err, "cannot open a directory");
    /* Another of btrfs's subvolumes has a gate of its own, or no released files. */
    return found.st_dev == search->gate->id ? dir_each(dir, visit, search, err) : 0;
}

static int mark_released(const struct gate *gate, int mount, struct error *err)
{
    AUTO_FD int root = openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct search search = {gate, .dir = root};
    int result = root < 0 ? error_sys(err, "cannot open it") : add_directory(&search, ".", err);
    while (result == 0 && search.waiting.length > 0)
        result = search_next(&search, root, err);
    buffer_free(&search.waiting);
    return result < 0 ? error_wrap(err, "%s", gate->device) : 0;
}

/* A full queue would let readers pass. The events' files are read-only, as a reader's mount may
 * be. */
static int open_group(struct error *err)
{
    int group = fanotify_init(FAN_CLASS_PRE_CONTENT | FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS |
                                  FAN_CLOEXEC | FAN_NONBLOCK,
                              O_RDONLY | O_CLOEXEC);
    return group < 0 ? error_sys(err, "cannot use fanotify's permission events") : group;
}

/* It asks with a group and a mount of its own, so that no access can meet the trial. */
int gate_choose_events(struct gate *gate, int mount, struct error *err)
{
    AUTO_FD int trial = open_group(err);
    const uint64_t masks[] = {FAN_OPEN_PERM | GATE_PRE_ACCESS, FAN_OPEN_PERM};
    for (size_t i = gate->guards_only_opens; trial >= 0 && i < COUNT_OF(masks); i++) {
        gate->pass.terms.events = masks[i];
        if (fanotify_mark(trial, FAN_MARK_ADD | FAN_MARK_MOUNT, masks[i], mount, ".") == 0)
            return 0;
        error_sys(err, "cannot use fanotify's permission events on %s", gate->device);
    }
    return -1;
}

int gate_guard_all(struct gate *gate, int mount, struct error *err)
{
    if ((gate->pass.group = open_group(err)) < 0)
        return -1;
    /* Each watch also hears of the unmount, and does not stand in its way. */
    if ((gate->watch = inotify_init1(IN_CLOEXEC)) < 0 ||
        inotify_add_watch(gate->watch, path_of_fd(mount).text, IN_DELETE_SELF) < 0)
        return error_sys(err, "cannot watch %s", gate->device);
    return mark_released(gate, mount, err);
}

bool gate_has_ended(const struct gate *gate)
{
    return poll(&(struct pollfd){gate->watch, POLLIN, 0}, 1, 0) > 0;
}

int gate_open_private_mount(struct gate *gate, struct error *err)
{
    struct gate_pass *pass = &gate->pass;
    if (pass->mount >= 0)
        return 0;
    AUTO_FD int mount = gate_make_mount(gate, true, err);
    if (mount < 0)
        return -1;
    /* Then this is a new instance of the file system, which the marks do not cover. */
    if (gate_has_ended(gate))
        return error_set(err, ENODEV, "%s has been unmounted", gate->device);
    unsigned ignore =
        FAN_MARK_ADD | FAN_MARK_MOUNT | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY;
    if (fanotify_mark(pass->group, ignore, pass->terms.events, mount, ".") < 0 ||
        (pass->mount = openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_sys(err, "cannot make a private mount of %s", gate->device);
    return 0;
}
