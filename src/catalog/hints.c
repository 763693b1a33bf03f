#include "catalog/hints.h"

#include <string.h>

#include "base/clock.h"
#include "fs/lustre/archive_ids.h"
#include "fs/lustre/layout_traits.h"
#include "fs/release.h"

enum { MOST_LOOKS = 3 };

enum catalog_state catalog_state_of_flags(uint32_t lustre_flags)
{
    if (!(lustre_flags & (LUSTRE_ARCHIVED | LUSTRE_RELEASED)))
        return CATALOG_NEW;
    return lustre_flags & LUSTRE_LOST       ? CATALOG_LOST
           : lustre_flags & LUSTRE_RELEASED ? CATALOG_RELEASED
           : lustre_flags & LUSTRE_DIRTY    ? CATALOG_DIRTY
                                            : CATALOG_ARCHIVED;
}

uint32_t catalog_flags_with(uint32_t flags, uint32_t lustre_flags)
{
    return (flags & ~(uint32_t)(CATALOG_NO_ARCHIVE | CATALOG_NO_RELEASE)) |
           (lustre_flags & LUSTRE_NO_ARCHIVE ? CATALOG_NO_ARCHIVE : 0U) |
           (lustre_flags & LUSTRE_NO_RELEASE ? CATALOG_NO_RELEASE : 0U);
}

static bool has_version(const struct catalog_hsm *hsm)
{
    static const unsigned char none[CATALOG_VERSION_BYTES];
    return memcmp(hsm->version, none, sizeof(none)) != 0;
}

bool hints_are_ours(const struct catalog_hsm *hsm)
{
    return hsm->state != CATALOG_NEW && (!(hsm->flags & CATALOG_FOREIGN) || has_version(hsm));
}

/* Under an id of millrace's own it is touched, so that the next policy run asks the archive. */
static struct catalog_hsm hint_of_flags(const struct fs *fs, struct lustre_state now,
                                        int64_t archived_at)
{
    const struct config *config = fs_lustre_config(fs);
    enum catalog_state state = catalog_state_of_flags(now.flags);
    bool is_own =
        config && !config->lustre.observe_only && archive_id_is_own(config, now.archive_id);
    if (state == CATALOG_NEW)
        return (struct catalog_hsm){0};
    return (struct catalog_hsm){state, is_own ? CATALOG_TOUCHED : CATALOG_FOREIGN, now.archive_id,
                                .archived_at = archived_at};
}

/* `hsm` is what millrace's own archives make of it. Lustre does not say when a copy was made, so
 * that is when it is first seen. */
static struct catalog_hsm follow_flags(const struct fs *fs, struct catalog_hsm hsm,
                                       struct lustre_state was, struct lustre_state now)
{
    enum catalog_state state = catalog_state_of_flags(now.flags);
    bool is_fresh =
        hsm.archived_at == 0 || (state == CATALOG_ARCHIVED && (was.flags & LUSTRE_DIRTY));
    bool was_removed = (was.flags & LUSTRE_ARCHIVED) && !(now.flags & LUSTRE_EXISTS) &&
                       was.archive_id == hsm.archive_id;
    if (was_removed || !has_version(&hsm) ||
        (state != CATALOG_NEW && now.archive_id != hsm.archive_id))
        hsm = hint_of_flags(fs, now, is_fresh ? clock_wall_ns() / NS_PER_SECOND : hsm.archived_at);
    else if (state != CATALOG_NEW && hsm.state != CATALOG_LOST)
        hsm.state = state;
    hsm.flags = catalog_flags_with(hsm.flags, now.flags);
    return hsm;
}

struct catalog_hsm hints_first(const struct fs *fs, const struct sighting *seen)
{
    const struct entry *entry = &seen->entry;
    struct fs_marker marker;
    struct traits traits;
    if (S_ISREG(entry->mode) && traits_parse(seen->traits, &traits))
        return follow_flags(fs, (struct catalog_hsm){0}, (struct lustre_state){0}, traits.state);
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

/* Lustre changes its flags without moving the ctime. */
static struct catalog_hsm revise_on_lustre(const struct fs *fs, const struct catalog_item *known,
                                           const struct sighting *seen)
{
    struct catalog_hsm hsm = known->hsm;
    struct traits was, now;
    traits_parse(known->traits, &was);
    bool is_read = traits_parse(seen->traits, &now);
    if (is_read && hsm.state == CATALOG_RELEASED)
        hsm.state = CATALOG_ARCHIVED;
    if (hsm.state == CATALOG_ARCHIVED && !entry_looks_same(&known->entry, &seen->entry))
        hsm.state = CATALOG_DIRTY;
    if (has_version(&hsm) && !entry_same_version(&known->entry, &seen->entry))
        hsm.flags |= CATALOG_TOUCHED;
    return is_read ? follow_flags(fs, hsm, was.state, now.state) : hsm;
}

struct catalog_hsm hints_revise(const struct fs *fs, const struct catalog_item *known,
                                struct sighting *seen)
{
    const struct entry *was = &known->entry;
    const struct entry *now = &seen->entry;
    struct catalog_hsm hsm = known->hsm;
    struct fs_marker marker;
    if (S_ISREG(now->mode) && fs_lustre(fs))
        return revise_on_lustre(fs, known, seen);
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
