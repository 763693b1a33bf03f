#include "fs/lustre/files.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/text.h"
#include "fs/lustre/files_api.h"

LLAPI_TABLE(files_api, LLAPI_FILES_FUNCTIONS);
LLAPI_LOADER(files_api, LLAPI_FILES_FUNCTIONS)

struct lustre {
    const struct files_api *api;
    int by_fid;
    char mount_point[PATH_MAX];
    char name[PATH_MAX];
};

bool lustre_is(int fd)
{
    return dir_filesystem_type(fd) == LUSTRE_MAGIC;
}

struct fid_text lustre_fid_show(struct fs_id fid)
{
    struct fid_text shown;
    snprintf(shown.text, sizeof(shown.text), "0x%" PRIx64 ":0x%" PRIx32 ":0x%" PRIx32, fid.high,
             (uint32_t)fid.low, (uint32_t)(fid.low >> 32));
    return shown;
}

struct fid_path lustre_fid_path(struct fs_id fid, int format)
{
    struct fid_path path;
    const uint64_t levels[] = {fid.low,        fid.low >> 16,  fid.high,
                               fid.high >> 16, fid.high >> 32, fid.high >> 48};
    size_t at = 0;
    for (size_t i = 0; i < (format == 2 ? 1 : COUNT_OF(levels)); i++)
        at += (size_t)snprintf(path.text + at, sizeof(path.text) - at, "%04" PRIx16 "/",
                               (uint16_t)(format == 2 ? fid.low ^ fid.high : levels[i]));
    snprintf(path.text + at, sizeof(path.text) - at, "%s", lustre_fid_show(fid).text);
    return path;
}

static bool take_number(const char **text, size_t most_digits, uint64_t *number)
{
    *text += strncasecmp(*text, "0x", 2) == 0 ? 2 : 0;
    size_t digits = strspn(*text, "0123456789abcdefABCDEF");
    *number = strtoull(*text, NULL, 16);
    *text += digits;
    return digits > 0 && digits <= most_digits;
}

bool lustre_fid_parse(const char *text, struct fs_id *fid)
{
    uint64_t object, version;
    bool has_bracket = *text == '[';
    text += has_bracket;
    if (!take_number(&text, 16, &fid->high) || *text++ != ':' || !take_number(&text, 8, &object) ||
        *text++ != ':' || !take_number(&text, 8, &version))
        return false;
    fid->low = version << 32 | object;
    return strcmp(text, has_bracket ? "]" : "") == 0;
}

bool lustre_fid_of_record(const char *text, struct fs_id *fid)
{
    return take_number(&text, 16, &fid->high) && *text++ == ':' &&
           take_number(&text, 16, &fid->low);
}

bool lustre_fid_in_path(const char *path, struct fs_id *fid)
{
    return text_starts_with(path, LUSTRE_BY_FID) &&
           lustre_fid_parse(path + strlen(LUSTRE_BY_FID), fid);
}

/* A handle starts with the file's FID. */
int lustre_fid_at(int dir, const char *name, struct fs_id *fid)
{
    union handle handle;
    struct llapi_fid found;
    if (dir_handle(dir, name, &handle) < 0)
        return -1;
    memcpy(&found, handle.head.f_handle, sizeof(found));
    *fid = llapi_id_of(found);
    return 0;
}

int lustre_data_version(int fd, uint64_t *version, struct error *err)
{
    const struct files_api *api = files_api_load(err);
    return api ? llapi_check(api->get_data_version(fd, version, LLAPI_FLUSH_READS),
                             "cannot get its data version", err)
               : -1;
}

static int find_mount(struct lustre *lustre, const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FD int fd = real ? open(real, O_PATH | O_CLOEXEC) : -1;
    if (fd < 0)
        return error_sys(err, "cannot open %s", path);
    if (!lustre_is(fd))
        return error_set(err, ENOTSUP, "%s is not on Lustre", path);
    if (!(lustre->api = files_api_load(err)))
        return -1;
    if (lustre->api->search_mounts(real, 0, lustre->mount_point, lustre->name) != 0)
        return error_set(err, ENODEV, "%s is on no mount that Lustre's library knows", path);
    AUTO_FREE char *by_fid = text_format(err, "%s/" LUSTRE_BY_FID, lustre->mount_point);
    /* Other users cannot open it, nor can a mount of a subdirectory. */
    lustre->by_fid = by_fid ? open(by_fid, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (by_fid && lustre->by_fid < 0 && io_is_mishap(errno))
        return error_sys(err, "cannot open %s", by_fid);
    return by_fid ? 0 : -1;
}

struct lustre *lustre_open(const char *path, struct error *err)
{
    AUTO(lustre) lustre = calloc(1, sizeof(*lustre));
    if (!lustre) {
        error_memory(err);
        return NULL;
    }
    lustre->by_fid = -1;
    return find_mount(lustre, path, err) < 0 ? NULL : TAKE(lustre);
}

void lustre_close(struct lustre *lustre)
{
    close_fd(&lustre->by_fid);
    free(lustre);
}

const char *lustre_mount_point(const struct lustre *lustre)
{
    return lustre->mount_point;
}

const char *lustre_name(const struct lustre *lustre)
{
    return lustre->name;
}

int lustre_open_fid(const struct lustre *lustre, struct fs_id fid, int flags)
{
    errno = EOPNOTSUPP;
    return lustre->by_fid < 0
               ? -1
               : openat(lustre->by_fid, lustre_fid_show(fid).text, flags | O_NOFOLLOW | O_CLOEXEC);
}

char *lustre_path_of(const struct lustre *lustre, struct fs_id fid, int link, struct error *err)
{
    char path[PATH_MAX] = "";
    long long record = -1;
    int next = link;
    /* Asked for a link that is not there, Lustre gives the last one. */
    for (int asked = link > 0 ? link - 1 : 0; asked <= link; asked++) {
        next = asked;
        if (llapi_check(lustre->api->fid2path(lustre->mount_point, lustre_fid_show(fid).text, path,
                                              sizeof(path), &record, &next),
                        "cannot find its path", err) < 0) {
            err->code = err->code == ENODATA ? ENOENT : err->code;
            return NULL;
        }
        if (asked < link && next == asked) {
            error_set(err, ENOENT, "it has no other name");
            return NULL;
        }
    }
    return text_format(err, "%s", path + strspn(path, "/"));
}
