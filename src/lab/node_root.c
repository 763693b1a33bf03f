#include "lab/node_root.h"

#include <linux/loop.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

int node_root_make_disk(const struct place *place, const char *node, int64_t bytes,
                        struct strings *devices, struct error *err)
{
    AUTO_FREE char *name = text_format(err, "%s.%zu.disk", node, devices->count);
    if (!name)
        return -1;
    AUTO_FD int file = openat(place->dir, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, bytes) < 0)
        return error_sys(err, "cannot make %s/%s", place->path, name);
    AUTO_FD int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    struct loop_config config = {.fd = (uint32_t)file, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    /* Another program may take the free one first. */
    for (int number; control >= 0 && (number = ioctl(control, LOOP_CTL_GET_FREE)) >= 0;) {
        char path[32];
        snprintf(path, sizeof(path), "/dev/loop%d", number);
        AUTO_FD int device = open(path, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
            return strings_add(devices, path, err) < 0 ? -1 : take_fd(&device);
        if (errno != EBUSY)
            break;
    }
    return error_sys(err, "cannot get a loop device for a disk of %s", node);
}

int node_root_mount(const char *type, const char *target, const char *options, struct error *err)
{
    /* Nothing in a node has business with this machine's hardware. */
    unsigned long flags = strcmp(type, "sysfs") == 0 ? MS_RDONLY : 0;
    mkdir(target, 0755);
    if (mount(type, target, type, flags, options) < 0)
        return error_sys(err, "cannot mount %s at %s", type, target);
    return 0;
}

static int write_hosts(const char *dir_path, const char *hosts, struct error *err)
{
    AUTO_BUFFER text = {0};
    AUTO_FD int dir = dir_ensure(AT_FDCWD, dir_path, 0755, err);
    buffer_add_text(&text, hosts);
    return dir < 0 ? -1 : file_replace(dir, "hosts", &text, 0644, FILE_ATOMIC, err);
}

int node_root_share(const char *hosts, struct error *err)
{
    if (node_root_mount("tmpfs", "/run", "mode=755", err) < 0)
        return -1;
    if (chdir("/run") < 0)
        return error_sys(err, "cannot enter /run");
    if (write_hosts("lab", hosts, err) < 0)
        return -1;
    if (mount("lab/hosts", "/etc/hosts", NULL, MS_BIND, NULL) < 0)
        return error_sys(err, "cannot mount /etc/hosts");
    return 0;
}

/* Makes this machine's device `original`, if it has it, as `path` below the current directory. */
static int copy_device(const char *original, const char *path, struct error *err)
{
    struct stat device;
    if (stat(original, &device) < 0)
        return 0;
    if (mknod(path + 1, device.st_mode, device.st_rdev) < 0 ||
        chmod(path + 1, S_ISCHR(device.st_mode) ? 0666 : 0600) < 0)
        return error_sys(err, "cannot make %s", path);
    return 0;
}

static int fill_dev(const struct strings *disks, struct error *err)
{
    static const char *const devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                          "/dev/urandom", "/dev/tty",  "/dev/fuse", "/dev/ptmx"};
    static const char *const links[][2] = {{"/proc/self/fd", "dev/fd"},
                                           {"fd/0", "dev/stdin"},
                                           {"fd/1", "dev/stdout"},
                                           {"fd/2", "dev/stderr"}};
    if (node_root_mount("tmpfs", "dev", "mode=755", err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (copy_device(devices[i], devices[i], err) < 0)
            return -1;
    for (size_t i = 0; i < disks->count; i++) {
        AUTO_FREE char *path = backend_disk_path(i, err);
        if (!path || copy_device(disks->items[i], path, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return error_sys(err, "cannot make /%s", links[i][1]);
    return 0;
}

/* Leaves this process in the overlay's top directory. */
static int mount_overlay(const struct place *place, const char *node, const char *base,
                         struct error *err)
{
    AUTO_FREE char *home = text_format(err, "%s/%s.root", place->path, node);
    if (!home || dir_make_all(home, 0700, err) < 0)
        return -1;
    /* A descriptor spares the commas and colons in a path from being read as options. */
    AUTO_FD int lower = open(base, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (lower < 0 || chdir(home) < 0)
        return error_sys(err, "cannot open %s", lower < 0 ? base : home);
    mkdir("changes", 0755);
    mkdir("work", 0755);
    AUTO_FREE char *options = text_format(
        err, "lowerdir=%s,upperdir=changes,workdir=work,index=off", path_of_fd(lower).text);
    if (!options || node_root_mount("overlay", "top", options, err) < 0)
        return error_wrap(err, "%s must be on a local file system that can hold an overlay",
                          place->path);
    return chdir("top") < 0 ? error_sys(err, "cannot enter the root of %s", node) : 0;
}

/* A reproducer that was written for guests may crash or tune its kernel. Only the network's
 * settings are the node's own. */
static int protect_kernel(struct error *err)
{
    static const char *const paths[] = {"proc/sys/net", "proc/sys", "proc/sysrq-trigger"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (file_exists(AT_FDCWD, paths[i]) &&
            (mount(paths[i], paths[i], NULL, MS_BIND | MS_REC, NULL) < 0 ||
             (i > 0 && mount(NULL, paths[i], NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) < 0)))
            return error_sys(err, "cannot protect /%s", paths[i]);
    return 0;
}

int node_root_enter(const struct place *place, const char *node, const char *base,
                    const struct strings *disks, const char *hosts, struct error *err)
{
    static const char *const mounts[][3] = {
        {"proc", "proc", NULL},
        {"sysfs", "sys", NULL},
        {"devpts", "dev/pts", "newinstance,gid=5,mode=620,ptmxmode=666"},
        {"tmpfs", "dev/shm", "mode=1777"},
        {"tmpfs", "run", "mode=755"},
        {"tmpfs", "run/lock", "mode=1777"},
    };
    if (mount_overlay(place, node, base, err) < 0 || fill_dev(disks, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(mounts); i++)
        if (node_root_mount(mounts[i][0], mounts[i][1], mounts[i][2], err) < 0)
            return -1;
    if (protect_kernel(err) < 0)
        return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_sys(err, "cannot move into the root of %s", node);
    /* On this machine it may have been a mount of its own. */
    if (mkdir("tmp", 0) == 0)
        chmod("tmp", 01777);
    return write_hosts("etc", hosts, err);
}
