#include "cache/place.h"

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

enum { MOST_LOOKS = 10 };

void place_free(struct place *place)
{
    close_fd(&place->dir);
    free(place->aside);
    index_row_free(&place->row);
}

/* ESTALE says that the file which the client knew by this name is gone, not that the name is. */
int place_look(int dir, const char *name, struct entry *found, struct error *err)
{
    *found = (struct entry)ENTRY_NONE;
    for (int looks = 1;; looks++) {
        dir_look_up_again(dir, name);
        if (entry_stat(dir, name, ENTRY_FRESH, found) == 0 || errno == ENOENT)
            return 0;
        if (errno != ESTALE || looks == MOST_LOOKS)
            return error_sys(err, "cannot examine it");
    }
}

int place_open(struct merge *merge, const char *path, bool create, struct place *place,
               struct error *err)
{
    AUTO_FREE char *seed = text_format(err, "%s/%s", merge->key, path);
    if (!seed || index_get(merge->index, path, &place->row, err) < 0)
        return -1;
    place->path = path;
    place->name = path_name(path);
    place->draft = draft_name_from(seed);
    if (!(place->aside = text_format(err, "%.180s%s-old", place->name, place->draft.text)))
        return -1;
    if (create)
        return (place->dir = merge_open_parent(merge, path, err)) < 0 ? -1 : 0;
    place->dir = dir_open_parent(merge->shared, path);
    return place->dir < 0 && !dir_is_absent(errno) ? error_sys(err, "cannot open its directory")
                                                   : 0;
}

int place_check_name(struct merge *merge, struct place *place, struct error *err)
{
    if (place->dir >= 0 && place_look(place->dir, place->name, &place->found, err) < 0)
        return -1;
    return merge_is_baseline(merge, &place->row.source, &place->found, err);
}

bool place_parks(const struct merge *merge, const struct place *place)
{
    return merge->is_upper && merge->job_is_running && place->row.source.mode &&
           !place->row.local.mode;
}

static struct draft_name parked_name(const struct place *place)
{
    return draft_name_from(place->draft.text);
}

static int dispose(struct merge *merge, const struct place *place, const char *displaced,
                   struct error *err)
{
    if ((place_parks(merge, place)
             ? io_rename(place->dir, displaced, place->dir, parked_name(place).text, 0)
             : io_unlink(place->dir, displaced, 0)) < 0)
        return error_sys(err, "cannot remove its old version");
    return 0;
}

int merge_unpark(struct merge *merge, const char *path, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, path, false, &place, err) < 0)
        return -1;
    if (place.dir >= 0 && io_unlink(place.dir, parked_name(&place).text, 0) < 0 && errno != ENOENT)
        return error_sys(err, "cannot remove its old version");
    return 0;
}

int place_settle(struct merge *merge, const struct place *place, const char *displaced,
                 const struct entry *expected, struct error *err)
{
    struct entry moved;
    if (place_look(place->dir, displaced, &moved, err) < 0)
        return -1;
    if (!moved.mode)
        return 0;
    if (!entry_same_file(expected, &moved))
        return merge_keep_both(merge, place->dir, displaced, place->path, "the other", err);
    return dispose(merge, place, displaced, err);
}

int place_record_published(struct merge *merge, const struct place *place,
                           const struct entry *draft, const struct entry *local, struct error *err)
{
    struct entry named;
    if (place_look(place->dir, place->name, &named, err) < 0)
        return -1;
    return merge_record(merge, place->path, entry_same_file(&named, draft) ? &named : draft, local,
                        err);
}
