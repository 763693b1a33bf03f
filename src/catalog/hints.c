#include "catalog/hints.h"

#include <string.h>

#include "fs/release.h"

enum { MOST_LOOKS = 3 };

struct catalog_hsm hints_first(const struct entry *entry)
{
    struct fs_marker marker;
    if (!S_ISLNK(entry->mode) || !fs_stub_parse(entry->target, &marker))
        return (struct catalog_hsm){0};
    return (struct catalog_hsm){.state = CATALOG_RELEASED, .archive_id = marker.archive_id};
}

/* Returns what fs_marker_read() does. A release or restore may end between a look at the file and
 * one at its marker, so a new size or mtime is believed only if it stays. */
static int read_marker(const struct fs *fs, const struct catalog_item *known, struct sighting *seen,
                       struct fs_marker *marker)
{
    bool is_clean = known->hsm.state == CATALOG_ARCHIVED || known->hsm.state == CATALOG_RELEASED;
    for (int looks = 1;; looks++) {
        struct sighting again = *seen;
        int is_marked = fs_marker_read(seen->dir, seen->entry.path, marker);
        if (is_marked > 0 && marker->is_moving) {
            seen->entry.size = (uint64_t)marker->length;
            seen->entry.mtime = marker->mtime;
            return 1;
        }
        if (!is_clean || looks == MOST_LOOKS || entry_looks_same(&known->entry, &seen->entry) ||
            scan_examine(fs, seen->dir, seen->entry.path, &again.entry, &again.id) < 0 ||
            !fs_id_equal(again.id, seen->id))
            return is_marked;
        again.entry.nlink = seen->entry.nlink;
        *seen = again;
    }
}

static bool has_same_access(const struct entry *a, const struct entry *b)
{
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid;
}

struct catalog_hsm hints_revise(const struct fs *fs, const struct catalog_item *known,
                                struct sighting *seen)
{
    const struct entry *was = &known->entry;
    const struct entry *now = &seen->entry;
    struct catalog_hsm hsm = known->hsm;
    struct fs_marker marker;
    if (entry_same_version(was, now) && strcmp(was->target, now->target) == 0)
        return hsm;
    int is_marked = S_ISREG(now->mode) ? read_marker(fs, known, seen, &marker) : -1;
    if (is_marked > 0 && hsm.state != CATALOG_LOST) {
        bool is_its_doing = marker.is_moving || hsm.state == CATALOG_ARCHIVED;
        hsm.flags |= is_its_doing && has_same_access(was, now) ? 0 : CATALOG_TOUCHED;
        hsm.state = CATALOG_RELEASED;
        hsm.archive_id = marker.archive_id;
        return hsm;
    }
    if (is_marked == 0 && hsm.state == CATALOG_RELEASED)
        hsm.state = CATALOG_ARCHIVED;
    if (hsm.state == CATALOG_ARCHIVED &&
        (!entry_looks_same(was, now) || strcmp(was->target, now->target) != 0))
        hsm.state = CATALOG_DIRTY;
    if (hsm.state != CATALOG_NEW)
        hsm.flags |= CATALOG_TOUCHED;
    return hsm;
}
