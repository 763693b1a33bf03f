/* What an administrator does to a whole archive in lhsmtool_posix's layout. Each can be repeated,
 * and none replaces a copy or a file. */
#pragma once

#include "copytool/plain.h"

struct plain_chore {
    const struct plain_archive *archive;
    int root; /* of the archive */
    bool stops_at_error;
    struct reporter done;
    struct reporter failed; /* hears of each file that failed, where there are several */
    int64_t failures;
};

/* Makes released files that have copies in the archive. `source` is the FID of a file that is gone,
 * or the path of a file below the archive's root; then the absolute `to` is the new file. Or it is
 * a directory there, and appears as `to`/`source`. Each is hard-linked to the name of its new FID.
 */
int plain_import(struct plain_chore *chore, const struct lustre *lustre, uint32_t archive_id,
                 const char *source, const char *to, struct error *err);

/* Gives one FID's copy to another. */
int plain_rebind(struct plain_chore *chore, const char *from, const char *to, struct error *err);
/* The same for each line of a file. */
int plain_rebind_list(struct plain_chore *chore, const char *path, struct error *err);

/* Moves every copy to its place in the archive's `format`. */
int plain_convert(struct plain_chore *chore, struct error *err);

/* The highest sequence among the FIDs that have copies, or 0. */
int plain_max_sequence(struct plain_chore *chore, uint64_t *sequence, struct error *err);
