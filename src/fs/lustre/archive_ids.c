#include "fs/lustre/archive_ids.h"

#include <string.h>

/* Whether one of the parts between commas starts with this number. */
static bool is_listed(const char *list, int64_t id)
{
    for (const char *at = list; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
        if (id > 0 && strtoll(at, NULL, 10) == id)
            return true;
    return false;
}

/* Read-only copies set no HSM flags. */
static bool is_cache(const struct config *config, uint32_t archive_id)
{
    return archive_id == config->pcc.rwid;
}

bool archive_id_is_own(const struct config *config, uint32_t archive_id)
{
    for (const struct archive_config *at = config->archives; at; at = at->next)
        if (at->id == archive_id)
            return !is_cache(config, archive_id);
    return false;
}

bool archive_id_is_other(const struct config *config, uint32_t archive_id)
{
    return is_listed(config->lustre.other_archives, archive_id) && !is_cache(config, archive_id);
}

static bool is_listed_anywhere(const struct config *config, int64_t id)
{
    return is_listed(config->lustre.other_archives, id) ||
           is_listed(config->lustre.posix_archives, id);
}

bool archive_id_is_foreign(const struct config *config, uint32_t archive_id)
{
    return is_listed_anywhere(config, archive_id) && !is_cache(config, archive_id);
}

bool archive_id_is_taken(const struct config *config, int64_t id)
{
    for (const struct archive_config *archive = config->archives; archive; archive = archive->next)
        if (archive->id == id)
            return true;
    return is_listed_anywhere(config, id);
}

int archive_ids_check(const struct config *config, struct error *err)
{
    const char *list = config->lustre.other_archives;
    if (list && list[strspn(list, "0123456789, ")])
        return error_set(err, EINVAL, "lustre { other_archives } is '%s'; write it like \"2,3\"",
                         list);
    if (is_listed(list, config->pcc.rwid))
        return error_set(err, EINVAL,
                         "lustre { other_archives } has PCC's rwid, and a cache is no archive");
    for (const struct archive_config *at = config->archives; at; at = at->next)
        if (is_cache(config, (uint32_t)at->id))
            return error_set(err, EINVAL,
                             "pcc { rwid } is %d, which is an archive's id; choose another",
                             (int)at->id);
        else if (is_listed(list, at->id))
            return error_set(err, EINVAL,
                             "lustre { other_archives } has %d, the id of one of millrace's own",
                             (int)at->id);
    return 0;
}
