#include "fs/lustre/pcc.h"

#include <stdio_ext.h>
#include <string.h>
#include <sys/mman.h>

#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "fs/lustre/pcc_api.h"

/* Of the flags that a backend is listed with. */
enum { TAKES_READ_WRITE = 0x10, TAKES_READ_ONLY = 0x20 };

LLAPI_TABLE(pcc_api, LLAPI_PCC_FUNCTIONS);
LLAPI_LOADER(pcc_api, LLAPI_PCC_FUNCTIONS)

const struct field pcc_backend_fields[] = {
    FIELD(pcc_backend, mount_point, TEXT), FIELD(pcc_backend, directory, TEXT),
    FIELD(pcc_backend, roid, INT),         FIELD(pcc_backend, rwid, INT),
    FIELD(pcc_backend, format, INT),       {0},
};

void pcc_backend_free(struct pcc_backend *backend)
{
    fields_free(pcc_backend_fields, backend);
    *backend = (struct pcc_backend){0};
}

/* The library can only print them, so a child process asks. */
static int list_backends(const struct lustre *lustre, struct buffer *text, struct error *err)
{
    const struct pcc_api *api = pcc_api_load(err);
    if (!api)
        return -1;
    AUTO_FD int out = memfd_create("backends", MFD_CLOEXEC);
    pid_t pid = out < 0 ? -1 : fork();
    if (pid == 0) {
        __fpurge(stdout);
        int result =
            dup2(out, STDOUT_FILENO) < 0 ? -errno : api->pccdev_get(lustre_mount_point(lustre));
        _exit(fflush(stdout) == 0 ? abs(result) : EIO);
    }
    int status = pid < 0 ? -1 : process_wait(pid);
    errno = status > 0 ? status : errno;
    if (status != 0 || lseek(out, 0, SEEK_SET) < 0)
        return error_sys(err, "cannot list the PCC backends of %s", lustre_mount_point(lustre));
    return file_read_fd(out, LIMIT_CONFIG_BYTES, text, err);
}

static char *value_of(char *line, const char *key)
{
    line += strspn(line, " ");
    return text_starts_with(line, key) ? line + strlen(key) : NULL;
}

/* Reads up to a backend's flags, which come after all else that matters. Its directory points into
 * the text. Up to 2.15 a backend starts with "DIRECTORY:", and has no roid and no format. */
static bool next_backend(char **rest, struct pcc_backend *backend)
{
    *backend = (struct pcc_backend){.format = 1};
    while (*rest) {
        char *line = strsep(rest, "\n");
        char *value;
        if (*line == '/') {
            line[strlen(line) - 1] = '\0';
            backend->directory = line;
        } else if ((value = value_of(line, "pccpath: "))) {
            backend->directory = value;
        } else if ((value = value_of(line, "hsmtool: "))) {
            backend->format = strcmp(value, "posix_v1") == 0 ? 1 : 2;
        } else if ((value = value_of(line, "rwid: "))) {
            backend->rwid = strtoll(value, NULL, 10);
        } else if ((value = value_of(line, "roid: "))) {
            backend->roid = strtoll(value, NULL, 10);
        } else if ((value = value_of(line, "flags: ")) && backend->directory) {
            long flags = strtol(value, NULL, 16);
            backend->rwid = flags & TAKES_READ_WRITE ? backend->rwid : 0;
            backend->roid = flags & TAKES_READ_ONLY ? backend->roid : 0;
            return true;
        }
    }
    return false;
}

static bool is_same_directory(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int pcc_find_backend(const struct lustre *lustre, enum pcc_kind kind, int64_t id,
                     const char *directory, struct pcc_backend *backend, struct error *err)
{
    AUTO_BUFFER text = {0};
    AUTO_BUFFER wanted = {0};
    struct pcc_backend found;
    bool only_reads = kind == PCC_READ_ONLY;
    if (list_backends(lustre, &text, err) < 0)
        return -1;
    for (char *rest = text.data; next_backend(&rest, &found);) {
        int64_t own = only_reads ? found.roid : found.rwid;
        if (own == 0 || (id && id != own) ||
            (directory && !is_same_directory(directory, found.directory)))
            continue;
        *backend = found;
        backend->directory = NULL;
        return text_replace(&backend->directory, found.directory, err) < 0
                   ? -1
                   : text_replace(&backend->mount_point, lustre_mount_point(lustre), err);
    }
    if (id)
        buffer_printf(&wanted, " with %s=%lld", only_reads ? "roid" : "rwid", (long long)id);
    if (directory)
        buffer_printf(&wanted, " in %s", directory);
    return error_set(err, ENOENT, "%s has no %s PCC backend%s%s", lustre_mount_point(lustre),
                     only_reads ? "read-only" : "read-write", buffer_text(&wanted),
                     only_reads ? ", which takes Lustre 2.16 and lctl pcc add"
                                : ", which takes lctl pcc add");
}

char *pcc_copy_path(const struct pcc_backend *backend, struct fs_id fid, struct error *err)
{
    return text_format(err, "%s/%s", backend->directory,
                       lustre_fid_path(fid, (int)backend->format).text);
}

static int get_state(int fd, struct llapi_pcc_state *state, struct error *err)
{
    const struct pcc_api *api = pcc_api_load(err);
    return api ? llapi_check(api->pcc_state_get_fd(fd, state), "cannot get its PCC state", err)
               : -1;
}

int pcc_state(int fd, struct error *err)
{
    struct llapi_pcc_state state = {0};
    return get_state(fd, &state, err) < 0 ? -1
                                          : (int)(state.type & (PCC_READ_WRITE | PCC_READ_ONLY));
}

int pcc_attach(int fd, int64_t roid, struct error *err)
{
    const struct pcc_api *api = pcc_api_load(err);
    return api ? llapi_check(api->pcc_attach(path_of_fd(fd).text, (uint32_t)roid, PCC_READ_ONLY),
                             "cannot attach it", err)
               : -1;
}

int pcc_detach(const struct lustre *lustre, struct fs_id fid, struct error *err)
{
    const struct pcc_api *api = pcc_api_load(err);
    struct llapi_fid own = llapi_fid_of(fid);
    if (!api)
        return -1;
    /* Up to 2.15 a failure is -1, with errno. */
    errno = 0;
    int result = api->pcc_detach_fid(lustre_mount_point(lustre), &own, 0);
    return llapi_check(result == -1 && errno ? -errno : result, "cannot detach it", err);
}

int pcc_uncache(int fd, struct error *err)
{
    int kind = pcc_state(fd, err);
    if (kind != PCC_READ_ONLY)
        return kind < 0 ? -1 : 0;
    return llapi_check(pcc_api_load(err)->pcc_detach_fd(fd, LLAPI_PCC_UNCACHE), "cannot detach it",
                       err);
}

static int set_lease(int fd, const struct llapi_lease *lease, const char *what, struct error *err)
{
    const struct pcc_api *api = pcc_api_load(err);
    if (!api)
        return -1;
    int result = api->lease_set ? api->lease_set(fd, lease) : -EOPNOTSUPP;
    return llapi_check(result, what, err) < 0 ? -1 : result;
}

int pcc_lease(int fd, struct error *err)
{
    struct llapi_pcc_state state = {0};
    struct llapi_lease lease = {.mode = LLAPI_LEASE_WRITE};
    if (set_lease(fd, &lease, "cannot have it alone", err) < 0 || get_state(fd, &state, err) < 0)
        return -1;
    /* Even a detached one, which an open file keeps alive: Lustre asserts that there is none. */
    return *state.path ? error_set(err, EBUSY, "it has a copy in use on this node") : 0;
}

int pcc_attach_leased(int fd, int64_t rwid, struct error *err)
{
    struct {
        struct llapi_lease lease;
        uint32_t id;
    } order = {{LLAPI_LEASE_UNLOCK, LLAPI_LEASE_PCC_ATTACH, 1}, (uint32_t)rwid};
    int held = set_lease(fd, &order.lease, "cannot attach it", err);
    return held == 0 ? error_set(err, EBUSY, "it was opened meanwhile") : held < 0 ? -1 : 0;
}
