#include "config/setting.h"

#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

static int set_number(const char *value, int64_t least, int64_t most, int64_t *number,
                      struct error *err)
{
    if (!text_to_number(value, most, number) || *number < least)
        return error_set(err, EINVAL, "'%s' is not a number from %d to %d", value, (int)least,
                         (int)most);
    return 0;
}

static int set_size(const struct setting *setting, const char *value, int64_t *size,
                    struct error *err)
{
    if (units_parse_size(value, size, err) < 0)
        return -1;
    if (setting->most && (*size < setting->least || *size > setting->most))
        return error_set(err, EINVAL, "'%s' is not a size from %s to %s", value,
                         units_size(setting->least).text, units_size(setting->most).text);
    return 0;
}

static int set_switch(const char *value, bool *is_on, struct error *err)
{
    const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            *is_on = i % 2;
            return 0;
        }
    }
    return error_set(err, EINVAL, "'%s' is neither yes nor no", value);
}

static int set_paths(const char *value, struct strings *paths, struct error *err)
{
    for (const char *at = value;; at++) {
        at += strspn(at, " \t");
        size_t length = strcspn(at, ",");
        while (length > 0 && isblank((unsigned char)at[length - 1]))
            length--;
        AUTO_FREE char *written = text_format(err, "%.*s", (int)length, at);
        AUTO_FREE char *path = written ? path_absolute("/", written, err) : NULL;
        if (!path)
            return -1;
        if (*written != '/' || !path[1] || !path_is_plain(path + 1))
            return error_set(err, EINVAL, "'%s' is not an absolute path below /", written);
        if (strings_add(paths, path, err) < 0)
            return -1;
        if (!(at = strchr(at, ',')))
            return 0;
    }
}

static int set(const struct setting *setting, const char *value, void *slot, struct error *err)
{
    switch (setting->kind) {
    case SETTING_SIZE:
        return set_size(setting, value, slot, err);
    case SETTING_DURATION:
        return units_parse_duration(value, slot, err);
    case SETTING_PORT:
        return set_number(value, 1, UINT16_MAX, slot, err);
    case SETTING_THREADS:
        return set_number(value, 1, LIMIT_THREADS, slot, err);
    case SETTING_NUMBER:
        return setting->most ? set_number(value, setting->least, setting->most, slot, err)
                             : set_number(value, 1, INT32_MAX, slot, err);
    case SETTING_SWITCH:
        return set_switch(value, slot, err);
    case SETTING_PATHS:
        return set_paths(value, slot, err);
    case SETTING_PATH:
        if (*value != '/')
            return error_set(err, EINVAL, "'%s' is not an absolute path", value);
        return (*(char **)slot = path_absolute("/", value, err)) ? 0 : -1;
    case SETTING_TEXT:
        break;
    }
    return *value ? text_replace(slot, value, err) : error_set(err, EINVAL, "it is empty");
}

int setting_apply(const struct setting *setting, const char *written, const char *value,
                  void *record, struct error *err)
{
    if (set(setting, value, (char *)record + setting->offset, err) < 0)
        return error_wrap(err, "%s", written);
    return 0;
}

int settings_preset(const struct setting settings[], size_t count, void *record, struct error *err)
{
    for (const struct setting *at = settings; at < settings + count; at++)
        if (at->preset && setting_apply(at, at->name, at->preset, record, err) < 0)
            return -1;
    return 0;
}

void settings_free(const struct setting settings[], size_t count, void *record)
{
    for (const struct setting *at = settings; at < settings + count; at++) {
        void *slot = (char *)record + at->offset;
        if (at->kind == SETTING_TEXT || at->kind == SETTING_PATH)
            free(*(char **)slot);
        else if (at->kind == SETTING_PATHS)
            strings_free(slot);
    }
}

int setting_refuse_unknown(const char *what, const char *written, const char *const *names,
                           struct error *err)
{
    const char *nearest = text_nearest(written, names);
    if (nearest)
        return error_set(err, EINVAL, "there is no %s '%s'; did you mean '%s'?", what, written,
                         nearest);
    return error_set(err, EINVAL, "there is no %s '%s'; see millrace.conf(5)", what, written);
}
