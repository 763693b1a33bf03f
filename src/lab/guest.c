#include "lab/guest.h"

#include <arpa/inet.h>
#include <glob.h>
#include <linux/random.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

#define AUTO_GLOB __attribute__((cleanup(globfree))) glob_t

static int mount_at(const char *source, const char *target, const char *type, const char *options,
                    struct error *err)
{
    if (!file_exists(AT_FDCWD, target) && dir_make_all(target, 0755, err) < 0)
        return -1;
    if (mount(source, target, type, 0, options) < 0)
        return error_sys(err, "cannot mount %s at %s", source, target);
    return 0;
}

/* A driver for hardware that this guest lacks fails to load, so failures show only later. */
static void load_modules(const char *pattern)
{
    AUTO_GLOB found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_FD int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        syscall(SYS_finit_module, fd, "", 0);
        unlink(found.gl_pathv[i]);
    }
}

static int await_device(const char *pattern, glob_t *found, struct error *err)
{
    for (int tries = 0; glob(pattern, 0, NULL, found) != 0; tries++) {
        if (tries == 3000)
            return error_set(err, ENODEV, "there is no %s; has the kernel virtio drivers?",
                             pattern);
        clock_sleep_ms(10);
    }
    return 0;
}

static bool try_root(const glob_t *devices, const char *type)
{
    for (size_t i = 0; i < devices->gl_pathc; i++) {
        if (mount(devices->gl_pathv[i], "/root", type, MS_SILENT, NULL) < 0)
            continue;
        if (file_exists(AT_FDCWD, "/root/bin") && file_exists(AT_FDCWD, "/root/etc"))
            return true;
        umount("/root");
    }
    return false;
}

static int enter_root(struct error *err)
{
    const char *pattern = getenv("lab_root") ?: "/dev/vda*";
    AUTO_GLOB last = {0};
    AUTO_GLOB devices = {0};
    if (await_device("/dev/vdb", &last, err) < 0)
        return -1;
    glob(pattern, 0, NULL, &devices);
    mkdir("/root", 0755);
    if (!try_root(&devices, "ext4")) {
        load_modules("/modules/xfs/*");
        if (!try_root(&devices, "xfs"))
            return error_set(err, ENOENT, "%s has no ext4 or XFS with /bin and /etc", pattern);
    }
    if (chdir("/root") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_sys(err, "cannot enter the root file system");
    return 0;
}

static int mount_usual(struct error *err)
{
    static const char *const mounts[][3] = {
        {"/dev", "devtmpfs", NULL},
        {"/proc", "proc", NULL},
        {"/sys", "sysfs", NULL},
        {"/dev/pts", "devpts", "gid=5,mode=620"},
        {"/dev/shm", "tmpfs", "mode=1777"},
        {"/run", "tmpfs", "mode=755"},
        {"/run/lock", "tmpfs", "mode=1777"},
    };
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"fd/0", "/dev/stdin"},
                                           {"fd/1", "/dev/stdout"},
                                           {"fd/2", "/dev/stderr"}};
    struct utsname kernel;
    for (size_t i = 0; i < COUNT_OF(mounts); i++)
        if (mount_at(mounts[i][1], mounts[i][0], mounts[i][1], mounts[i][2], err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return error_sys(err, "cannot make %s", links[i][1]);
    uname(&kernel);
    AUTO_FREE char *modules = text_format(err, "/lib/modules/%s", kernel.release);
    return modules ? mount_at("/dev/vdb", modules, "ext4", NULL, err) : -1;
}

static int raise_interface(const char *name, const char *address, struct error *err)
{
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    const char *values[] = {address, "255.255.255.0"};
    for (size_t i = 0; address && i < COUNT_OF(values); i++) {
        struct sockaddr_in value = {.sin_family = AF_INET, .sin_addr = {inet_addr(values[i])}};
        memcpy(&request.ifr_addr, &value, sizeof(value));
        if (ioctl(fd, i ? SIOCSIFNETMASK : SIOCSIFADDR, &request) < 0)
            return error_sys(err, "cannot give %s its address", name);
    }
    request.ifr_flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST;
    return ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? error_sys(err, "cannot start %s", name) : 0;
}

int guest_boot(struct error *err)
{
    const char *name = getenv("lab_node") ?: "node";
    AUTO_GLOB port = {0};
    if (mount_at("devtmpfs", "/dev", "devtmpfs", NULL, err) < 0)
        return -1;
    load_modules("/modules/first/*");
    if (enter_root(err) < 0 || mount_usual(err) < 0 || raise_interface("lo", NULL, err) < 0 ||
        raise_interface("eth0", getenv("lab_address"), err) < 0 ||
        await_device("/dev/vport*", &port, err) < 0)
        return -1;
    if (sethostname(name, strlen(name)) < 0)
        return error_sys(err, "cannot set the host name");
    int fd = open(port.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "cannot open %s", port.gl_pathv[0]) : fd;
}

int guest_greet(const struct frame *frame, struct error *err)
{
    struct greeting greeting;
    if (frame->length < sizeof(greeting))
        return error_set(err, EPROTO, "the greeting is cut short");
    memcpy(&greeting, frame->data, sizeof(greeting));
    struct timespec now = {greeting.wall_ns / NS_PER_SECOND, greeting.wall_ns % NS_PER_SECOND};
    struct {
        int bits, bytes;
        unsigned char seed[sizeof(greeting.seed)];
    } entropy = {8 * sizeof(greeting.seed), sizeof(greeting.seed), {0}};
    memcpy(entropy.seed, greeting.seed, sizeof(entropy.seed));
    AUTO_FD int pool = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (clock_settime(CLOCK_REALTIME, &now) < 0 || ioctl(pool, RNDADDENTROPY, &entropy) < 0)
        return error_sys(err, "cannot set the clock and the random seed");
    /* Old kernels lack this, and reseed within minutes. */
    ioctl(pool, RNDRESEEDCRNG);

    size_t length = frame->length - sizeof(greeting);
    if (length == 0)
        return 0;
    AUTO_FD int hosts = open("/etc/hosts", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (hosts < 0 || io_write(hosts, frame->data + sizeof(greeting), length) < 0)
        return error_sys(err, "cannot write /etc/hosts");
    return 0;
}
