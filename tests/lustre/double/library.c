/* Mounts, FIDs, targets, the changelog and PCC. */
#include "library.h"

#include <linux/magic.h>
#include <mntent.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

enum { FUSE_HANDLE = 0x81, LUSTRE_HANDLE = 0x97 };

int double_call(int fd, struct call *call)
{
    return ioctl(fd, DOUBLE_CALL, call) < 0 ? -errno : 0;
}

int double_call_at(const char *path, struct call *call)
{
    AUTO_FD int fd = open(path ?: getenv("LUSTRE_DOUBLE") ?: "", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : double_call(fd, call);
}

int double_mdt(const char *name)
{
    const char *prefix = FSNAME "-MDT";
    unsigned long index =
        strncmp(name, prefix, strlen(prefix)) ? MDTS : strtoul(name + strlen(prefix), NULL, 16);
    return index < MDTS ? (int)index : -1;
}

int double_open_fid(int mount, struct llapi_fid fid, int flags)
{
    char path[64];
    snprintf(path, sizeof(path), LUSTRE_BY_FID FID_FORMAT, FID_PARTS(fid));
    return openat(mount, path, flags | O_NOFOLLOW | O_CLOEXEC);
}

static int retype(long result, struct statfs *about)
{
    if (result == 0 && about->f_type == FUSE_SUPER_MAGIC && about->f_files == LUSTRE_MAGIC)
        about->f_type = LUSTRE_MAGIC;
    return (int)result;
}

/* The build's _FILE_OFFSET_BITS makes these fstatfs64 and statfs64. */
int fstatfs(int fd, struct statfs *about)
{
    return retype(syscall(SYS_fstatfs, fd, about), about);
}

int statfs(const char *path, struct statfs *about)
{
    return retype(syscall(SYS_statfs, path, about), about);
}

int short_statfs(const char *path, struct statfs *about) __asm__("statfs");
int short_statfs(const char *path, struct statfs *about)
{
    return statfs(path, about);
}

int name_to_handle_at(int dir, const char *name, struct file_handle *handle, int *mount, int flags)
{
    unsigned room = handle->handle_bytes;
    int result = (int)syscall(SYS_name_to_handle_at, dir, name, handle, mount, flags);
    struct llapi_fid fids[2] = {0};
    struct statfs system;
    struct stat about;
    if (result < 0 || handle->handle_type != FUSE_HANDLE || room < sizeof(fids))
        return result;
    AUTO_FD int own =
        *name ? openat(dir, name, O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_FOLLOW ? 0 : O_NOFOLLOW))
              : -1;
    int fd = *name ? own : dir;
    if (fstatfs(fd, &system) < 0 || fstat(fd, &about) < 0)
        return *name ? (errno = ENOENT, -1) : -1;
    if (system.f_type == LUSTRE_MAGIC) {
        fids[0] = fid_of(about.st_ino);
        *handle = (struct file_handle){sizeof(fids), LUSTRE_HANDLE};
        memcpy(handle->f_handle, fids, sizeof(fids));
    }
    return 0;
}

void llapi_msg_set_level(int level)
{
}

int llapi_search_mounts(const char *path, int index, char *mount_point, char *name)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    struct mntent entry;
    char line[2 * PATH_MAX];
    size_t best = 0;
    while (mounts && getmntent_r(mounts, &entry, line, sizeof(line))) {
        size_t length = strlen(entry.mnt_dir);
        if (strcmp(entry.mnt_type, "fuse.lustre") == 0 && length > best &&
            strncmp(path, entry.mnt_dir, length) == 0 && strchr("/", path[length])) {
            memcpy(mount_point, entry.mnt_dir, (best = length) + 1);
            memcpy(name, FSNAME, sizeof(FSNAME));
        }
    }
    if (mounts)
        endmntent(mounts);
    return best ? 0 : -ENODEV;
}

int llapi_fid2path(const char *mount, const char *fid, char *path, int room, long long *record,
                   int *link)
{
    struct call call = {"path", {ino_of_text(fid), (uint64_t)*link}, ""};
    int result = double_call_at(*mount == '/' ? mount : NULL, &call);
    *link = (int)call.number[1];
    return result
               ?: snprintf(path, (size_t)room, "%s", *call.text ? call.text : "/") < room
                  ? 0
                  : -EOVERFLOW;
}

int llapi_get_data_version(int fd, uint64_t *version, uint64_t flags)
{
    struct call call = {.name = "version"};
    int result = double_call(fd, &call);
    *version = call.number[0];
    return result;
}

int llapi_get_mdt_index_by_fid(int fd, const struct llapi_fid *fid, int *index)
{
    struct call call = {"mdt", {ino_of(*fid)}, ""};
    int result = double_call(fd, &call);
    *index = (int)call.number[0];
    return result;
}

int llapi_obd_fstatfs(int fd, uint32_t kind, uint32_t index, struct llapi_statfs *status,
                      void *uuid)
{
    struct statvfs about;
    if (index >= (kind == LLAPI_STATFS_MDT ? MDTS : OSTS) || fstatvfs(fd, &about) < 0)
        return -ENODEV;
    *status = (struct llapi_statfs){.blocks = about.f_blocks / OSTS,
                                    .free_blocks = about.f_bfree / OSTS,
                                    .available_blocks = about.f_bavail / OSTS,
                                    .files = about.f_files / MDTS,
                                    .free_files = about.f_ffree / MDTS,
                                    .block_size = (uint32_t)about.f_frsize};
    sprintf(uuid, FSNAME "-%s%04x_UUID", kind == LLAPI_STATFS_MDT ? "MDT" : "OST", index);
    return 0;
}

/* It has no pools. */
int llapi_get_poollist(const char *name, char **pools, int most, char *text, int room)
{
    return 0;
}

int llapi_get_poolmembers(const char *name, char **members, int most, char *text, int room)
{
    return -ENOENT;
}

struct reader {
    uint64_t mdt, next;
};

int llapi_changelog_start(void **reader, int flags, const char *mdt, long long first)
{
    if (double_mdt(mdt) < 0 || geteuid() != 0)
        return double_mdt(mdt) < 0 ? -ENOENT : -EACCES;
    *reader = malloc(sizeof(struct reader));
    *(struct reader *)*reader = (struct reader){(uint64_t)double_mdt(mdt), (uint64_t)first};
    return 0;
}

int llapi_changelog_recv(void *context, struct llapi_record **record)
{
    struct reader *reader = context;
    struct call call = {"record", {reader->mdt, reader->next}, ""};
    int result = double_call_at(NULL, &call);
    if (result < 0)
        return result == -ENODATA ? 1 : result;
    const struct llapi_record *found = (const void *)call.text;
    size_t size = sizeof(*found) + sizeof(struct llapi_record_rename) + found->name_length;
    *record = memcpy(malloc(size), found, size);
    reader->next = found->index + 1;
    return 0;
}

int llapi_changelog_free(struct llapi_record **record)
{
    free(TAKE(*record));
    return 0;
}

int llapi_changelog_fini(void **reader)
{
    free(TAKE(*reader));
    return 0;
}

int llapi_changelog_clear(const char *mdt, const char *user, long long last)
{
    if (double_mdt(mdt) < 0 || geteuid() != 0)
        return double_mdt(mdt) < 0 ? -ENOENT : -EACCES;
    if (strncmp(user, "cl", 2) != 0 || last < 0)
        return -EINVAL;
    return double_call_at(NULL, CALL("clear", (uint64_t)double_mdt(mdt),
                                     strtoull(user + 2, NULL, 10), (uint64_t)last));
}

int llapi_pcc_attach(const char *path, uint32_t id, unsigned kind)
{
    char first;
    AUTO_FD int fd = open(path, (kind == PCC_READ_WRITE ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    return fd < 0 || read(fd, &first, 1) < 0 ? -errno : double_call(fd, CALL("attach", kind, id));
}

/* With `flags`, a writable copy is restored and then removed, by the cache's copytool. */
int llapi_pcc_detach_fid(const char *mount, const struct llapi_fid *fid, uint32_t flags)
{
    uint64_t ino = ino_of(*fid);
    struct call call = {"detach", {ino, flags}, ""};
    int result = double_call_at(mount, &call);
    if (result < 0 || !flags || call.number[0] != PCC_READ_WRITE)
        return result;
    call = (struct call){"request", {LUSTRE_RESTORE, 0, 1}, ""};
    memcpy(call.text, &ino, sizeof(ino));
    AUTO_FD int root = open(mount, O_RDONLY | O_CLOEXEC);
    AUTO_FD int fd = double_call(root, &call) < 0 ? -1 : double_open_fid(root, *fid, O_RDONLY);
    if (fd < 0 || read(fd, &(char){0}, 1) < 0)
        return -errno;
    call.number[0] = LUSTRE_REMOVE;
    return double_call(root, &call);
}

/* Only for a read-only copy. */
int llapi_pcc_detach_fd(int fd, uint32_t flags)
{
    struct stat about;
    return fstat(fd, &about) < 0 ? -errno : double_call(fd, CALL("detach", about.st_ino, flags));
}

/* There are no leases: only the attach itself asks whether the file is open elsewhere. */
int llapi_lease_set(int fd, const struct llapi_lease *lease)
{
    if (lease->flags != LLAPI_LEASE_PCC_ATTACH)
        return 0;
    return double_call(fd, CALL("attach", PCC_READ_WRITE, *(const uint32_t *)(lease + 1)))
               ?: LLAPI_LEASE_WRITE;
}

int llapi_pcc_state_get_fd(int fd, struct llapi_pcc_state *state)
{
    struct stat about;
    struct call call = {"attached", {fstat(fd, &about) < 0 ? 0 : about.st_ino}, ""};
    int result = double_call(fd, &call);
    state->type = (uint32_t)call.number[0];
    return result;
}

int llapi_pccdev_get(const char *mount)
{
    struct call call = {.name = "backends"};
    int result = double_call_at(mount, &call);
    fputs(call.text, stdout);
    return result;
}
