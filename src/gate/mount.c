/* Mounts in two steps, so that there is time to guard a file system before anybody sees it. */
#include <fcntl.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "gate/gate.h"

static const struct {
    const char *type;
    off_t offset;
    const char *magic;
} signatures[] = {{"xfs", 0, "XFSB"}, {"btrfs", 65600, "_BHRfS_M"}, {"ext4", 1080, "\x53\xef"}};

/* The options that belong to one mount, and not to the file system. */
static const struct {
    const char *name;
    unsigned attribute;
} flags[] = {
    {"defaults", 0},
    {"rw", 0},
    {"ro", MOUNT_ATTR_RDONLY},
    {"nosuid", MOUNT_ATTR_NOSUID},
    {"nodev", MOUNT_ATTR_NODEV},
    {"noexec", MOUNT_ATTR_NOEXEC},
    {"relatime", MOUNT_ATTR_RELATIME},
    {"noatime", MOUNT_ATTR_NOATIME},
    {"strictatime", MOUNT_ATTR_STRICTATIME},
    {"nodiratime", MOUNT_ATTR_NODIRATIME},
};

static int find_type(struct gate *gate, struct error *err)
{
    struct stat found;
    AUTO_FD int fd = open(gate->device, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &found) < 0)
        return error_sys(err, "cannot open %s", gate->device);
    if (!S_ISBLK(found.st_mode))
        return error_set(err, ENOTBLK, "%s is not a block device; attach an image with losetup",
                         gate->device);
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        char bytes[16] = {0};
        io_read_at(fd, bytes, strlen(signatures[i].magic), signatures[i].offset);
        if (strcmp(bytes, signatures[i].magic) == 0) {
            gate->type = signatures[i].type;
            return 0;
        }
    }
    return error_set(err, EMEDIUMTYPE, "%s holds neither ext4, XFS nor btrfs", gate->device);
}

static int configure(int context, unsigned command, const char *key, const char *value)
{
    return (int)syscall(SYS_fsconfig, context, command, key, value, 0);
}

static int set_option(int context, char *option, unsigned *attributes, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (strcmp(option, flags[i].name) == 0) {
            *attributes |= flags[i].attribute;
            return 0;
        }
    }
    const char *key = strsep(&option, "=");
    if (*key &&
        configure(context, option ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, option) < 0)
        return error_sys(err, "the file system refuses the option '%s'", key);
    return 0;
}

int gate_make_mount(struct gate *gate, bool is_private, struct error *err)
{
    AUTO_FREE char *options = text_format(err, "%s", gate->options);
    if (!options || (!gate->type && find_type(gate, err) < 0))
        return -1;
    AUTO_FD int context = (int)syscall(SYS_fsopen, gate->type, FSOPEN_CLOEXEC);
    if (context < 0 || configure(context, FSCONFIG_SET_STRING, "source", gate->device) < 0)
        return error_sys(err, "cannot mount %s as %s", gate->device, gate->type);
    unsigned attributes = 0;
    for (char *rest = options; rest;)
        if (set_option(context, strsep(&rest, ","), &attributes, err) < 0)
            return -1;
    AUTO_FD int mount = -1;
    if (configure(context, FSCONFIG_CMD_CREATE, NULL, NULL) < 0 ||
        (mount = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC,
                              is_private ? MOUNT_ATTR_NOATIME : attributes)) < 0)
        return error_sys(err, "cannot mount %s as %s", gate->device, gate->type);
    return take_fd(&mount);
}

int gate_attach(const struct gate *gate, int mount, const char *dir, struct error *err)
{
    struct stat there;
    struct stat root;
    if (stat(dir, &there) < 0 || fstat(mount, &root) < 0)
        return error_sys(err, "cannot mount on %s", dir);
    if (there.st_dev == root.st_dev && there.st_ino == root.st_ino)
        return 0;
    if (syscall(SYS_move_mount, mount, "", AT_FDCWD, dir,
                MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0)
        return error_sys(err, "cannot mount %s on %s", gate->device, dir);
    return 0;
}
