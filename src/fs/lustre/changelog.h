/* One MDT's changelog, as one registered user reads and clears it. For one thread at a time.
 *
 * 1. Records are numbered without holes, and stay until every user has cleared them. A reader does
 *    not learn how far its user has, but a clear succeeds only from there up to the last record.
 * 2. So the log is whole from a place if it can be cleared up to it, the record there is the one
 *    that was read or is gone, and those after it follow without a hole. An MDT that has lost its
 *    last transactions fails the second of these, if not the first.
 * 3. A record is cleared only once it is acknowledged, or just before a scan that makes it moot.
 * 4. An OST on ZFS counts a file's blocks seconds after its close, and logs nothing then. So a
 *    written file is given once more, later, unless the reader has stopped by then. */
#pragma once

#include "fs/backlog.h"
#include "fs/feed.h"

struct changelog {
    struct fs_place place; /* of the last record that was read */
    int64_t acknowledged;
    int64_t checked_ms;
    /* Files that were written: in this period, and in the one before. The caller frees them. */
    struct backlog written, settling;
    int64_t period_ms;
    int64_t hole_ms; /* since when the next record has been missing, or 0 */
};

/* Sets the user from the setting `users`, which has one for all MDTs or one for each. */
int changelog_name(struct changelog *log, const char *fs_name, uint32_t mdt, const char *users,
                   struct error *err);
/* Goes on from `place`, and returns 1, if `is_known` and the log is whole from there. Else it goes
 * on from the log's end, and a scan must follow. This and the next fail with ENOTSUP if the user is
 * not registered, or the caller may not read. */
int changelog_begin(struct changelog *log, bool is_known, struct error *err);
/* Adds what has happened since the last call, by FID. Returns 1 if there is more. If the log is not
 * whole, it notes a gap and goes on from the end. Waits while the MDT is down. */
int changelog_read(struct changelog *log, struct backlog *changes, struct error *err);
/* Clears all that has been read. */
void changelog_acknowledge(struct changelog *log);
