#include "config/archives.h"

#include <string.h>

#include "base/text.h"
#include "config/setting.h"

/* clang-format off */
#define ARCHIVE_SETTING(name, kind, preset, least, most) \
    {"archive", #name, SETTING_##kind, offsetof(struct archive_config, name), preset, least, most}
/* clang-format on */

static const struct setting settings[] = {
    ARCHIVE_SETTING(id, NUMBER, "1", 1, INT32_MAX),
    ARCHIVE_SETTING(url, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(pack_size, SIZE, "64M", 64 << 10, INT64_C(4) << 30),
    ARCHIVE_SETTING(compress, SWITCH, "no", 0, 0),
    ARCHIVE_SETTING(keep, DURATION, "30d", 0, 0),
    ARCHIVE_SETTING(grace, DURATION, "1d", 0, 0),
    ARCHIVE_SETTING(offline, SWITCH, "no", 0, 0),
    ARCHIVE_SETTING(index_url, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(recall_budget, SIZE, NULL, 0, 0),
    ARCHIVE_SETTING(recall_command, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(confirm_command, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(put_command, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(get_command, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(remove_command, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(list_command, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(timeout, DURATION, NULL, 0, 0),
    ARCHIVE_SETTING(endpoint, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(region, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(addressing, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(profile, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(credentials_command, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(storage_class, TEXT, NULL, 0, 0),
    ARCHIVE_SETTING(part_size, SIZE, "16M", 5 << 20, INT64_C(1) << 30),
    ARCHIVE_SETTING(max_parts, NUMBER, "10000", 2, 10000),
    ARCHIVE_SETTING(retries, NUMBER, "6", 0, 100),
};

void archive_config_free(struct archive_config *archive)
{
    while (archive) {
        struct archive_config *next = archive->next;
        settings_free(settings, COUNT_OF(settings), archive);
        free(archive);
        archive = next;
    }
}

static const struct setting *find_setting(const char *name, struct error *err)
{
    const char *names[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (blocks_is_named(name, names[i] = settings[i].name))
            return &settings[i];
    setting_refuse_unknown("setting", name, names, err);
    return NULL;
}

int archive_config_set(struct archive_config *archive, const char *name, const char *value,
                       struct error *err)
{
    const struct setting *setting = find_setting(name, err);
    return setting ? setting_apply(setting, name, value, archive, err) : -1;
}

struct archive_config *archive_config_create(const char *url, struct error *err)
{
    AUTO(archive_config) archive = calloc(1, sizeof(*archive));
    if (!archive) {
        error_memory(err);
        return NULL;
    }
    if (settings_preset(settings, COUNT_OF(settings), archive, err) < 0)
        return NULL;
    return url && archive_config_set(archive, "url", url, err) < 0 ? NULL : TAKE(archive);
}

static int check_url(const struct archive_config *archive, const char *url, struct error *err)
{
    bool has_commands = archive->put_command && archive->get_command && archive->remove_command;
    if (text_starts_with(url, "command:") && !has_commands)
        return error_set(err, EINVAL, "%s needs put_command, get_command and remove_command", url);
    bool holds_manifests = url == archive->index_url || !archive->index_url;
    if (text_starts_with(url, "command:") && holds_manifests && !archive->list_command)
        return error_set(err, EINVAL, "%s needs a list_command, or an index_url elsewhere", url);
    if (*url != '/' && !text_starts_with(url, "s3://") && !text_starts_with(url, "command:"))
        return error_set(err, EINVAL,
                         "'%s' is not an absolute path, s3://bucket/prefix or command:prefix", url);
    return 0;
}

int archive_config_check(const struct archive_config *archive, struct error *err)
{
    if (!archive->url)
        return error_set(err, EINVAL, "an archive needs a url");
    if (archive->addressing && strcmp(archive->addressing, "path") != 0 &&
        strcmp(archive->addressing, "virtual") != 0)
        return error_set(err, EINVAL, "addressing: '%s' is neither path nor virtual",
                         archive->addressing);
    if (archive->index_url && check_url(archive, archive->index_url, err) < 0)
        return -1;
    return check_url(archive, archive->url, err);
}

static int read_item(struct archive_config *archive, const struct block *item, int lines[],
                     struct error *err)
{
    const struct setting *setting = find_setting(item->name, err);
    if (!setting)
        return -1;
    if (!item->value)
        return error_set(err, EINVAL, "'%s' is a setting, not a block", item->name);
    int *line = &lines[setting - settings];
    if (*line)
        return error_set(err, EINVAL, "'%s' is already set on line %d", item->name, *line);
    *line = item->line;
    return setting_apply(setting, item->name, item->value, archive, err);
}

static int append(struct archive_config **list, struct archive_config *archive, struct error *err)
{
    for (; *list; list = &(*list)->next) {
        if ((*list)->id == archive->id)
            return error_set(err, EINVAL, "another archive has id %d; give each its own",
                             (int)archive->id);
    }
    *list = archive;
    return 0;
}

int archive_config_read(const char *file, const struct block *block, struct archive_config **list,
                        struct error *err)
{
    AUTO(archive_config) archive = archive_config_create(NULL, err);
    int lines[COUNT_OF(settings)] = {0};
    if (!archive)
        return -1;
    for (const struct block *item = block->children; item; item = item->next)
        if (read_item(archive, item, lines, err) < 0)
            return error_wrap(err, "%s:%d:%d", file, item->line, item->column);
    if (archive_config_check(archive, err) < 0 || append(list, archive, err) < 0)
        return error_wrap(err, "%s:%d:%d", file, block->line, block->column);
    archive = NULL;
    return 0;
}

const struct archive_config *archive_config_find(const struct archive_config *list, int64_t id,
                                                 struct error *err)
{
    for (; list; list = list->next)
        if (id == 0 || list->id == id)
            return list;
    if (id == 0)
        error_set(err, EINVAL, "no archive is configured; run millrace init FS_PATH --archive URL");
    else
        error_set(err, EINVAL, "no archive with id %d is configured", (int)id);
    return NULL;
}
