/* What the stand-ins for lfs and lctl share. They know the forms that the suites use, and refuse
 * the rest. Each exits with an errno, as the real ones mostly do. */
#pragma once

#include <err.h>

#include "library.h"

/* Each gets the words from its name on, and returns 0 or a negative errno. */
struct command {
    const char *name;
    int (*run)(int count, char **words);
};

static inline int refuse(const char *what)
{
    errx(EOPNOTSUPP, "the double of Lustre lacks '%s'; call needs_real_lustre, or add it", what);
}

static inline int dispatch(const struct command *commands, int count, char **words)
{
    for (const struct command *at = commands; at->name && count > 0; at++)
        if (strcmp(at->name, words[0]) == 0)
            return at->run(count, words);
    return refuse(count > 0 ? words[0] : "");
}

static inline int conclude(int result, const char *what)
{
    if (result < 0)
        warnx("%s: %s", what, strerror(-result));
    return abs(result);
}

static inline const char *verb_name(uint64_t verb)
{
    static const char *const names[] = {"ARCHIVE", "RESTORE", "RELEASE", "REMOVE", "CANCEL"};
    return verb < LUSTRE_ARCHIVE ? "NOOP" : names[verb - LUSTRE_ARCHIVE];
}
