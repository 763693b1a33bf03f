/* One setting: where it is kept in its struct, and how its value is read. Only src/config includes
 * this. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum setting_kind {
    SETTING_TEXT,   /* char * */
    SETTING_PATH,   /* char * */
    SETTING_PATHS,  /* struct strings */
    SETTING_SWITCH, /* bool */
    SETTING_SIZE,   /* int64_t, as are the rest */
    SETTING_DURATION,
    SETTING_PORT,
    SETTING_THREADS,
    SETTING_NUMBER,
};

struct setting {
    const char *block;
    const char *name;
    enum setting_kind kind;
    size_t offset;
    const char *preset; /* may be NULL */
    /* Of a size or a number. If `most` is 0, a size may be any, and a number any from 1. */
    int64_t least;
    int64_t most;
};

/* Errors start with `written`, its name as the user spelled it. */
int setting_apply(const struct setting *setting, const char *written, const char *value,
                  void *record, struct error *err);

int settings_preset(const struct setting settings[], size_t count, void *record, struct error *err);
void settings_free(const struct setting settings[], size_t count, void *record);

/* Fails, and suggests the nearest of `names`. `what` is "setting" or "block". */
int setting_refuse_unknown(const char *what, const char *written, const char *const *names,
                           struct error *err);
