#include "fs/lustre/llapi.h"

LLAPI_TABLE(quiet_api, LLAPI_QUIET_FUNCTIONS);

const void *llapi_load(struct library *library, struct error *err)
{
    static struct quiet_api table;
    static const struct library_symbol symbols[] = {LLAPI_QUIET_FUNCTIONS(LLAPI_SYMBOL){0}};
    static struct library quiet = {LLAPI_LIBRARY, "", symbols, .table = &table};
    const void *loaded = library_load(library, err);
    if (loaded && library_load(&quiet, &(struct error){0}))
        table.msg_set_level(0);
    return loaded;
}

int llapi_check(int result, const char *what, struct error *err)
{
    errno = -result;
    return result < 0 ? error_sys(err, "%s", what) : 0;
}

int llapi_lacks_coordinator(const struct lustre *lustre, struct error *err)
{
    return error_set(err, ENOTCONN,
                     "Lustre's coordinator is not running; on each MDS run lctl set_param "
                     "mdt.%s-MDT*.hsm_control=enabled",
                     lustre_name(lustre));
}

struct llapi_fid llapi_fid_of(struct fs_id fid)
{
    return (struct llapi_fid){fid.high, (uint32_t)fid.low, (uint32_t)(fid.low >> 32)};
}

struct fs_id llapi_id_of(struct llapi_fid fid)
{
    return (struct fs_id){fid.sequence, (uint64_t)fid.version << 32 | fid.object};
}
