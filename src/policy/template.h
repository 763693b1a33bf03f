/* Text with {placeholders}. A command is split into words first and filled in afterwards, so no
 * value can add a word. */
#pragma once

#include "base/buffer.h"

/* Splits by blanks, with a shell's quotes and backslashes but none of its expansions. */
int template_split(const char *command, struct strings *words, struct error *err);

/* Appends the value of the placeholder `name` to `out`. */
typedef int template_lookup(void *context, const char *name, struct buffer *out, struct error *err);
/* Appends `text` with its placeholders filled in. Other braces, and those of ${...}, stay. */
int template_fill(const char *text, template_lookup *look_up, void *context, struct buffer *out,
                  struct error *err);

/* Those that have a value for a whole run, then those for an entry, then NULL. */
enum placeholder {
    PLACEHOLDER_FSROOT,
    PLACEHOLDER_FSPATH,
    PLACEHOLDER_FSNAME,
    PLACEHOLDER_CFG,
    PLACEHOLDER_POLICY,
    PLACEHOLDER_PATH,
    PLACEHOLDER_FULLPATH,
    PLACEHOLDER_SAFEPATH,
    PLACEHOLDER_RELPATH,
    PLACEHOLDER_NAME,
    PLACEHOLDER_FID,
    PLACEHOLDER_PARENT_FID,
    PLACEHOLDER_OST_POOL,
    PLACEHOLDER_RULE,
    PLACEHOLDER_FILECLASS,
    PLACEHOLDER_ARCHIVE_ID,
    PLACEHOLDER_OUTPUT,
};

extern const char *const placeholder_names[];
