#include "copytool/legacy.h"

#include <string.h>

#include "base/text.h"
#include "copytool/packs_action.h"
#include "fs/lustre/marker.h"

struct heirloom {
    uint32_t id;
    bool is_shared; /* millrace archives under this id too */
    struct plain_archive archive;
};

struct legacy {
    char *text; /* the setting, cut into the roots */
    size_t count;
    struct heirloom all[];
};

static const struct heirloom *find(const struct legacy *legacy, uint32_t id)
{
    for (size_t i = 0; i < legacy->count; i++)
        if (legacy->all[i].id == id)
            return &legacy->all[i];
    return NULL;
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end > text && strchr(" \t", end[-1]);)
        *--end = '\0';
    return text;
}

static int add(struct legacy *legacy, const struct config *config, char *item,
               const atomic_bool *stop, struct error *err)
{
    const char *number = trim(strsep(&item, "="));
    const char *root = item ? trim(item) : "";
    int64_t id;
    if (!text_to_number(number, INT32_MAX, &id) || id == 0 || *root != '/')
        return error_set(err, EINVAL, "'%s%s%s' is not an id and a directory, such as 1=/archive",
                         number, item ? "=" : "", root);
    if (find(legacy, (uint32_t)id))
        return error_set(err, EINVAL, "the id %s is there twice", number);
    legacy->all[legacy->count++] = (struct heirloom){
        (uint32_t)id,
        config->lustre.hsm && archive_config_find(config->archives, id, &(struct error){0}),
        {root, .stop = stop, .is_read_only = true,
         .bytes_a_second = (uint64_t)config->mover.bandwidth}};
    return 0;
}

struct legacy *legacy_open(const struct config *config, const atomic_bool *stop, struct error *err)
{
    const char *setting = config->lustre.posix_archives ? config->lustre.posix_archives : "";
    size_t most = 1;
    for (const char *at = setting; *at; at++)
        most += *at == ',';
    AUTO(legacy) legacy = calloc(1, sizeof(*legacy) + most * sizeof(struct heirloom));
    if (!legacy || !(legacy->text = strdup(setting))) {
        error_memory(err);
        return NULL;
    }
    for (char *rest = *setting ? legacy->text : NULL; rest;) {
        if (add(legacy, config, strsep(&rest, ","), stop, err) < 0) {
            error_wrap(err, "lustre { posix_archives }");
            return NULL;
        }
    }
    return TAKE(legacy);
}

void legacy_close(struct legacy *legacy)
{
    free(legacy->text);
    free(legacy);
}

void legacy_add_ids(const struct legacy *legacy, struct buffer *ids)
{
    for (size_t i = 0; i < legacy->count; i++)
        if (!legacy->all[i].is_shared)
            buffer_add(ids, &(int){(int)legacy->all[i].id}, sizeof(int));
}

/* In doubt it is not: the old copy of a file that millrace has archived since would be stale. */
static bool is_unmarked(struct lustre_action *action)
{
    struct fs_marker marker;
    struct error ignored;
    int place = lustre_action_place(action, &ignored);
    int found = place < 0 ? -1 : lustre_marker_read(place, action->fid, &marker, &ignored);
    return found == 0 || (found > 0 && marker.archive_id != action->archive_id);
}

bool legacy_serve(const struct legacy *legacy, const struct lustre *lustre,
                  struct lustre_action *action)
{
    const struct lustre_action was = *action;
    const struct heirloom *heirloom = find(legacy, was.archive_id);
    struct error err;
    if (!heirloom || (heirloom->is_shared && (was.verb != LUSTRE_RESTORE || !is_unmarked(action))))
        return false;
    if (plain_serve(&heirloom->archive, lustre, action, &err) < 0 && err.code != ECANCELED)
        action_complain(lustre, &was, &err);
    return true;
}
