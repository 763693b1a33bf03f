/* An archive in lhsmtool_posix's layout: one plain file for each FID, with no checksum. PCC's
 * caches are such archives too. Safe to share between threads. */
#pragma once

#include <stdatomic.h>

#include "config/config.h"
#include "fs/lustre/agent.h"

struct plain_archive {
    const char *root;
    int format;              /* 1 or 2, for new copies. Both are read */
    const atomic_bool *stop; /* may be NULL; once it is set, copies end early and are sent again */
};

/* Does an action of any kind, and ends it. A restore whose copy has not the file's size fails. */
int plain_serve(const struct plain_archive *archive, const struct lustre *lustre,
                struct lustre_action *action, struct error *err);
