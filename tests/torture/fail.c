/* Preloaded, makes one call of the C library fail: FAIL_CALL=KIND:N, for the Nth of those that KIND
 * can strike. All of a command's processes count together, in the 8 bytes of the file FAIL_COUNT.
 *
 *     eio, estale        any call on a file or directory, SQLite's too
 *     stale-look         ESTALE, when it asks the server about a name
 *     no-type            EIO, when it asks which kind of file system something is on
 *     enospc, edquot     those that take room
 *     short              a read or write moves half of what was asked
 *     enomem             an allocation by millrace, jansson or zstd */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum trait { USES = 1, GROWS = 2, MOVES = 4, ALLOCATES = 8, LOOKS = 16, ASKS_TYPE = 32 };
enum { MOST_CALLERS = 4 };

static const struct kind {
    const char *name;
    enum trait strikes;
    int code;
} kinds[] = {
    {"eio:", USES, EIO},
    {"estale:", USES, ESTALE},
    {"enospc:", GROWS, ENOSPC},
    {"edquot:", GROWS, EDQUOT},
    {"short:", MOVES, 0},
    {"enomem:", ALLOCATES, ENOMEM},
    {"stale-look:", LOOKS, ESTALE},
    {"no-type:", ASKS_TYPE, EIO},
};

static struct {
    const struct kind *kind;
    long call;
    atomic_long *count;
    struct {
        uintptr_t from, to;
    } callers[MOST_CALLERS];
    size_t caller_count;
} plan;

static int add_caller(struct dl_phdr_info *object, size_t size, void *unused)
{
    const char *name = object->dlpi_name;
    if (*name && !(plan.kind->strikes == ALLOCATES ? strstr(name, "jansson") ?: strstr(name, "zstd")
                                                   : strstr(name, "sqlite")))
        return 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_X) || plan.caller_count == MOST_CALLERS)
            continue;
        plan.callers[plan.caller_count].from = object->dlpi_addr + part->p_vaddr;
        plan.callers[plan.caller_count++].to = object->dlpi_addr + part->p_vaddr + part->p_memsz;
    }
    return 0;
}

__attribute__((constructor)) static void read_plan(void)
{
    const char *call = getenv("FAIL_CALL"), *count = getenv("FAIL_COUNT");
    if (!call || !count || !strstr(program_invocation_short_name, "millrace"))
        return;
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
        if (strstr(call, kinds[i].name) == call)
            plan.kind = &kinds[i];
    int fd = open(count, O_RDWR);
    plan.count = mmap(NULL, sizeof(*plan.count), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (!plan.kind || plan.count == MAP_FAILED)
        abort();
    close(fd);
    plan.call = strtol(call + strlen(plan.kind->name), NULL, 10);
    dl_iterate_phdr(add_caller, NULL);
}

/* Pipes, sockets and the kernel's own file systems do not fail in these ways. */
static bool is_stored(int fd, const char *path)
{
    struct statfs fs;
    if (*path == '/')
        return strncmp(path, "/proc/", 6) && strncmp(path, "/sys/", 5) && strncmp(path, "/dev/", 5);
    return fd == AT_FDCWD || (fd > STDERR_FILENO && fstatfs(fd, &fs) == 0 &&
                              (fs.f_type == TMPFS_MAGIC || fs.f_type == EXT4_SUPER_MAGIC));
}

static bool strikes(const char *name, const void *caller, unsigned traits, int fd, const char *path)
{
    size_t i = 0;
    while (i < plan.caller_count &&
           ((uintptr_t)caller < plan.callers[i].from || (uintptr_t)caller >= plan.callers[i].to))
        i++;
    if (i == plan.caller_count || !(traits & plan.kind->strikes) ||
        (traits != ALLOCATES && !is_stored(fd, path)) || ++*plan.count != plan.call)
        return false;
    /* addr2line names the place. */
    Dl_info object;
    dladdr(caller, &object);
    dprintf(STDERR_FILENO, "struck: %s(%s) from %s+%#tx\n", name, path, object.dli_fname,
            (const char *)caller - (const char *)object.dli_fbase);
    errno = plan.kind->code;
    return true;
}

#define STRIKES(traits, fd, path) strikes(__func__, __builtin_return_address(0), traits, fd, path)
#define NEXT(name)                                              \
    ({                                                          \
        static void *_Atomic next;                              \
        void *found = next ?: (next = dlsym(RTLD_NEXT, #name)); \
        (__typeof__(name) *)found;                              \
    })

/* NOLINTBEGIN(bugprone-macro-parentheses): these are definitions. */
#define CALL(result, name, traits, fd, path, parameters, arguments)          \
    result name parameters                                                   \
    {                                                                        \
        return STRIKES(USES | traits, fd, path) ? -1 : NEXT(name) arguments; \
    }
#define MOVE(name, traits, parameters, arguments)     \
    ssize_t name parameters                           \
    {                                                 \
        if (STRIKES(USES | MOVES | traits, fd, "")) { \
            if (plan.kind->code)                      \
                return -1;                            \
            length = (length + 1) / 2;                \
        }                                             \
        return NEXT(name) arguments;                  \
    }
#define ALLOCATE(result, name, parameters, arguments)                    \
    result name parameters                                               \
    {                                                                    \
        return STRIKES(ALLOCATES, -1, "") ? NULL : NEXT(name) arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
MOVE(read, 0, (int fd, void *bytes, size_t length), (fd, bytes, length))
MOVE(pread64, 0, (int fd, void *bytes, size_t length, off64_t at), (fd, bytes, length, at))
MOVE(write, GROWS, (int fd, const void *bytes, size_t length), (fd, bytes, length))
MOVE(pwrite64, GROWS, (int fd, const void *bytes, size_t length, off64_t at), (fd, bytes, length, at))
MOVE(copy_file_range, GROWS, (int in, off64_t *from, int fd, off64_t *to, size_t length, unsigned flags), (in, from, fd, to, length, flags))

CALL(int, fsync, GROWS, fd, "", (int fd), (fd))
CALL(int, fdatasync, GROWS, fd, "", (int fd), (fd))
CALL(int, syncfs, GROWS, fd, "", (int fd), (fd))
CALL(int, sync_file_range, GROWS, fd, "", (int fd, off64_t at, off64_t size, unsigned flags), (fd, at, size, flags))
CALL(int, flock, 0, fd, "", (int fd, int operation), (fd, operation))
CALL(int, fstatfs64, ASKS_TYPE, fd, "", (int fd, struct statfs64 *out), (fd, out))
CALL(int, fstatvfs64, 0, fd, "", (int fd, struct statvfs64 *out), (fd, out))
CALL(int, open_by_handle_at, 0, fd, "", (int fd, struct file_handle *handle, int flags), (fd, handle, flags))
CALL(int, ftruncate64, GROWS, fd, "", (int fd, off64_t size), (fd, size))
CALL(int, fallocate64, GROWS, fd, "", (int fd, int mode, off64_t at, off64_t size), (fd, mode, at, size))
CALL(off64_t, lseek64, 0, fd, "", (int fd, off64_t at, int whence), (fd, at, whence))
CALL(int, fstat64, 0, fd, "", (int fd, struct stat64 *out), (fd, out))
CALL(int, fchmod, 0, fd, "", (int fd, mode_t mode), (fd, mode))
CALL(int, futimens, 0, fd, "", (int fd, const struct timespec times[2]), (fd, times))
CALL(ssize_t, flistxattr, 0, fd, "", (int fd, char *out, size_t size), (fd, out, size))
CALL(ssize_t, fgetxattr, 0, fd, "", (int fd, const char *key, void *out, size_t size), (fd, key, out, size))
CALL(int, fsetxattr, GROWS, fd, "", (int fd, const char *key, const void *value, size_t size, int flags), (fd, key, value, size, flags))
CALL(int, fremovexattr, 0, fd, "", (int fd, const char *key), (fd, key))

CALL(int, fstatat64, 0, dir, path, (int dir, const char *path, struct stat64 *out, int flags), (dir, path, out, flags))
CALL(int, statx, (*path && (flags & AT_STATX_FORCE_SYNC) ? LOOKS : 0), dir, path, (int dir, const char *path, int flags, unsigned mask, struct statx *out), (dir, path, flags, mask, out))
CALL(int, faccessat, 0, dir, path, (int dir, const char *path, int mode, int flags), (dir, path, mode, flags))
CALL(ssize_t, readlinkat, 0, dir, path, (int dir, const char *path, char *out, size_t size), (dir, path, out, size))
CALL(int, fchmodat, 0, dir, path, (int dir, const char *path, mode_t mode, int flags), (dir, path, mode, flags))
CALL(int, fchownat, GROWS, dir, path, (int dir, const char *path, uid_t uid, gid_t gid, int flags), (dir, path, uid, gid, flags))
CALL(int, utimensat, 0, dir, path, (int dir, const char *path, const struct timespec times[2], int flags), (dir, path, times, flags))
CALL(int, mkdirat, GROWS, dir, path, (int dir, const char *path, mode_t mode), (dir, path, mode))
CALL(int, unlinkat, 0, dir, path, (int dir, const char *path, int flags), (dir, path, flags))
CALL(int, symlinkat, GROWS, dir, path, (const char *target, int dir, const char *path), (target, dir, path))
CALL(int, linkat, GROWS, dir, path, (int old_dir, const char *old, int dir, const char *path, int flags), (old_dir, old, dir, path, flags))
CALL(int, renameat2, GROWS, dir, path, (int old_dir, const char *old, int dir, const char *path, unsigned flags), (old_dir, old, dir, path, flags))
CALL(int, mknodat, GROWS, dir, path, (int dir, const char *path, mode_t mode, dev_t device), (dir, path, mode, device))
CALL(int, name_to_handle_at, 0, dir, path, (int dir, const char *path, struct file_handle *handle, int *mount, int flags), (dir, path, handle, mount, flags))
CALL(int, stat64, 0, AT_FDCWD, path, (const char *path, struct stat64 *out), (path, out))
CALL(int, lstat64, 0, AT_FDCWD, path, (const char *path, struct stat64 *out), (path, out))
CALL(int, statvfs64, 0, AT_FDCWD, path, (const char *path, struct statvfs64 *out), (path, out))
CALL(int, access, 0, AT_FDCWD, path, (const char *path, int mode), (path, mode))
/* These get a descriptor's name in /proc. */
CALL(int, chmod, 0, AT_FDCWD, "", (const char *path, mode_t mode), (path, mode))
CALL(int, setxattr, GROWS, AT_FDCWD, "", (const char *path, const char *key, const void *value, size_t size, int flags), (path, key, value, size, flags))
CALL(int, removexattr, 0, AT_FDCWD, "", (const char *path, const char *key), (path, key))
CALL(ssize_t, lgetxattr, 0, AT_FDCWD, "", (const char *path, const char *key, void *out, size_t size), (path, key, out, size))
CALL(ssize_t, getxattr, 0, AT_FDCWD, "", (const char *path, const char *key, void *out, size_t size), (path, key, out, size))
CALL(ssize_t, listxattr, 0, AT_FDCWD, "", (const char *path, char *out, size_t size), (path, out, size))

ALLOCATE(void *, malloc, (size_t size), (size))
ALLOCATE(void *, calloc, (size_t count, size_t size), (count, size))
ALLOCATE(void *, realloc, (void *old, size_t size), (old, size))
ALLOCATE(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
ALLOCATE(char *, strdup, (const char *text), (text))
ALLOCATE(char *, strndup, (const char *text, size_t most), (text, most))
/* clang-format on */

char *realpath(const char *path, char *out)
{
    return STRIKES(USES, AT_FDCWD, path) ? NULL : NEXT(realpath)(path, out);
}

int vasprintf(char **out, const char *fmt, va_list args)
{
    return STRIKES(ALLOCATES, -1, "") ? -1 : NEXT(vasprintf)(out, fmt, args);
}

/* A variadic function's optional arguments are in registers, so they may be read unasked. */
#define OPEN(dir)                                                    \
    va_list args;                                                    \
    va_start(args, flags);                                           \
    mode_t mode = va_arg(args, mode_t);                              \
    va_end(args);                                                    \
    return STRIKES(flags & O_CREAT ? USES | GROWS : USES, dir, path) \
               ? -1                                                  \
               : NEXT(openat64)(dir, path, flags, mode)

int open64(const char *path, int flags, ...)
{
    OPEN(AT_FDCWD);
}

int openat64(int dir, const char *path, int flags, ...)
{
    OPEN(dir);
}

long syscall(long number, ...)
{
    long words[6];
    va_list args;
    va_start(args, number);
    for (size_t i = 0; i < 6; i++)
        words[i] = va_arg(args, long);
    va_end(args);
    if ((number == SYS_getdents64 || number == SYS_openat2) && STRIKES(USES, (int)words[0], ""))
        return -1;
    return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
