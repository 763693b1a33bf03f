/* Finds out from the archives' indexes what a mover needs to restore a file. Safe to share between
 * threads. */
#pragma once

#include "hsm/released.h"
#include "queue/requests.h"

struct lookup;

/* Unless `archive_id` is 0, a file that another archive has is a failure. */
struct lookup *lookup_open(const struct config *config, int64_t archive_id,
                           struct reporter warnings, struct error *err);
void lookup_close(struct lookup *lookup);
DEFINE_AUTO(lookup, lookup_close)

/* Opens it for reading the first time, and keeps it. */
struct archive *lookup_archive(struct lookup *lookup, const struct archive_config *which,
                               struct error *err);

struct whereabouts {
    int64_t archive_id;
    int64_t size;
    struct buffer hint;
    struct buffer place;
    bool lacks_archive; /* the failure is that the archive could not be opened */
};

void whereabouts_free(struct whereabouts *found);
#define AUTO_WHEREABOUTS __attribute__((cleanup(whereabouts_free))) struct whereabouts

/* For a released file or a stub. */
int lookup_find(struct lookup *lookup, const struct entry *entry, struct fs_id id,
                const struct fs_marker *marker, struct whereabouts *found, struct error *err);
