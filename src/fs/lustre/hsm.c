#include "fs/lustre/hsm.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/path.h"
#include "fs/lustre/hsm_api.h"

/* The MDT refuses a request of more than about 1,700 bytes. */
enum { REQUEST_FILES = 48 };
enum { KERNEL_ENOTSUPP = 524 };

LLAPI_TABLE(hsm_api, LLAPI_HSM_FUNCTIONS);
LLAPI_LOADER(hsm_api, LLAPI_HSM_FUNCTIONS)

int lustre_open_idle(int dir, const char *name)
{
    int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    return *name ? openat(dir, name, flags | O_NOFOLLOW) : open(path_of_fd(dir).text, flags);
}

int lustre_state_get(int fd, struct lustre_state *state, struct error *err)
{
    const struct hsm_api *api = hsm_api_load(err);
    struct llapi_user_state found = {0};
    if (!api || llapi_check(api->hsm_state_get_fd(fd, &found), "cannot get its HSM state", err) < 0)
        return -1;
    *state = (struct lustre_state){found.flags, found.archive_id};
    return 0;
}

int lustre_state_change(int fd, uint32_t set, uint32_t clear, uint32_t archive_id,
                        struct error *err)
{
    const struct hsm_api *api = hsm_api_load(err);
    return api ? llapi_check(api->hsm_state_set_fd(fd, set, clear, archive_id),
                             "cannot set its HSM state", err)
               : -1;
}

int lustre_state_declare(int fd, uint32_t archive_id, uint64_t data_version, struct error *err)
{
    const struct hsm_api *api = hsm_api_load(err);
    if (!api)
        return -1;
    bool has_call =
        api->hsm_data_version_set && !(MILLRACE_FAULTS && getenv("MILLRACE_LUSTRE_2_15"));
    /* Lustre refuses a version of 0, and an older server the whole request. */
    int result = has_call && data_version ? api->hsm_data_version_set(fd, data_version) : -ENOTTY;
    if (result == -ENOTTY || result == -EOPNOTSUPP || result == -KERNEL_ENOTSUPP ||
        result == -EINVAL)
        return error_set(err, EOPNOTSUPP, "only a copytool can declare it archived");
    if (llapi_check(result, "cannot set its archived data version", err) < 0)
        return -1;
    return lustre_state_change(fd, LUSTRE_EXISTS | LUSTRE_ARCHIVED, LUSTRE_DIRTY | LUSTRE_LOST,
                               archive_id, err);
}

bool lustre_state_is_clean(struct lustre_state state)
{
    return (state.flags & (LUSTRE_ARCHIVED | LUSTRE_DIRTY | LUSTRE_LOST)) == LUSTRE_ARCHIVED;
}

int lustre_pending(int fd, struct error *err)
{
    const struct hsm_api *api = hsm_api_load(err);
    struct llapi_current_action found = {0};
    if (!api || llapi_check(api->hsm_current_action(path_of_fd(fd).text, &found),
                            "cannot ask Lustre's coordinator about it", err) < 0)
        return -1;
    /* Of a file with no request, the MDT says that the action "none" is waiting. */
    bool is_open = found.state == LLAPI_PROGRESS_WAITING || found.state == LLAPI_PROGRESS_RUNNING;
    return is_open && found.action >= LUSTRE_ARCHIVE ? (int)found.action : 0;
}

static int refused(const struct lustre *lustre, enum lustre_verb verb, int result,
                   struct error *err)
{
    if (result == -EAGAIN && verb != LUSTRE_RELEASE)
        return llapi_lacks_coordinator(lustre, err);
    return llapi_check(result, "Lustre refuses", err);
}

int lustre_request(const struct lustre *lustre, enum lustre_verb verb, uint32_t archive_id,
                   const struct fs_id fids[], size_t count, struct error *err)
{
    const struct hsm_api *api = hsm_api_load(err);
    AUTO_FREE struct llapi_user_request *request =
        malloc(sizeof(*request) + REQUEST_FILES * sizeof(request->items[0]));
    if (!api || !request)
        return api ? error_memory(err) : -1;
    for (size_t done = 0; done < count; done += request->count) {
        *request = (struct llapi_user_request){verb, archive_id,
                                               .count = (uint32_t)MIN(count - done, REQUEST_FILES)};
        for (size_t i = 0; i < request->count; i++)
            request->items[i] =
                (struct llapi_user_item){llapi_fid_of(fids[done + i]), {0, UINT64_MAX}};
        if (refused(lustre, verb, api->hsm_request(lustre_mount_point(lustre), request), err) < 0)
            return -1;
    }
    return 0;
}

int lustre_import(const char *path, uint32_t archive_id, const struct stat *like, struct fs_id *fid,
                  struct error *err)
{
    const struct hsm_api *api = hsm_api_load(err);
    struct llapi_fid made;
    if (!api || llapi_check(api->hsm_import(path, (int)archive_id, like, 0, -1, 0, 0, NULL, &made),
                            "cannot make it as a released file", err) < 0)
        return -1;
    *fid = llapi_id_of(made);
    return 0;
}
