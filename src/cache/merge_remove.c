/* Taking files off the shared file system: those that the job deleted, and what a crash left. */
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "cache/place.h"

int merge_examine_deletion(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (step->entry->nlink > 1) {
        if (place_open(merge, step->entry->path, false, &place, err) < 0)
            return -1;
        int intact = place_check_name(merge, &place, err);
        if (intact < 0 || (intact && merge_touch(merge, &place.found, err) < 0))
            return -1;
    }
    return merge_intend(merge, step, err);
}

int merge_delete(struct merge *merge, struct step *step, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, step->entry->path, false, &place, err) < 0)
        return -1;
    int intact = place_check_name(merge, &place, err);
    if (intact < 0)
        return -1;
    if (intact) {
        if (io_rename(place.dir, place.name, place.dir, place.aside, 0) < 0 && errno != ENOENT)
            return error_sys(err, "cannot remove it");
        if (place_settle(merge, &place, place.aside, &place.found, err) < 0)
            return -1;
        merge->deleted++;
    } else if (place.found.mode) {
        merge->conflicts++;
        merge_notice(merge, place.path,
                     "conflict: the job removed it, but it changed on the shared file system, so "
                     "it is kept");
    }
    return index_drop(merge->index, place.path, err);
}

int merge_move_aside(struct merge *merge, const struct entry *top, char **moved_to,
                     struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    if (place_open(merge, top->path, false, &place, err) < 0)
        return -1;
    int intact = place_check_name(merge, &place, err);
    int parent_length = (int)(place.name - top->path);
    if (intact < 0 ||
        !(*moved_to = text_format(err, "%.*s%s-%llx", parent_length, top->path, place.aside,
                                  (unsigned long long)top->ino % 0x100000)))
        return -1;
    /* Anything else there is somebody's new file, and is met as a conflict. */
    if (S_ISDIR(top->mode) ? !S_ISDIR(place.found.mode) : !intact)
        return 0;
    if (intact &&
        (merge_touch(merge, &place.found, err) < 0 || index_commit(merge->index, err) < 0))
        return -1;
    if (io_rename(place.dir, place.name, place.dir, path_name(*moved_to), 0) < 0 ||
        merge_sync_directory(place.dir, "") < 0)
        return error_sys(err, "cannot move it out of the way");
    return 0;
}

static int recover_aside(struct merge *merge, struct place *place, struct error *err)
{
    struct entry aside;
    if (place_look(place->dir, place->aside, &aside, err) < 0 ||
        place_look(place->dir, place->name, &place->found, err) < 0)
        return -1;
    if (!aside.mode)
        return 0;
    if (place->found.mode && place->found.ino != aside.ino)
        return place_settle(merge, place, place->aside, &place->row.source, err);
    if (entry_same_file(&place->row.source, &aside) &&
        (merge_touch(merge, &aside, err) < 0 || index_commit(merge->index, err) < 0))
        return -1;
    if (place->found.mode ? io_unlink(place->dir, place->aside, 0) < 0
                          : io_rename_exclusive(place->dir, place->aside, place->name) < 0)
        return error_sys(err, "cannot put its old version back");
    return 0;
}

int merge_recover(struct merge *merge, const char *path, struct error *err)
{
    AUTO_PLACE place = PLACE_INIT;
    AUTO_INDEX_ROW intent = INDEX_ROW_INIT;
    const struct entry *ours = &intent.source;
    struct entry draft;
    if (place_open(merge, path, false, &place, err) < 0 ||
        db_run(merge->index, "intent", DB_ARGS(db_text(path)), index_take_row, &intent, err) < 0)
        return -1;
    if (place.dir < 0)
        return 0;
    if (recover_aside(merge, &place, err) < 0 ||
        place_look(place.dir, place.draft.text, &draft, err) < 0)
        return -1;

    /* After an exchange, the draft's name holds the file that was displaced. */
    if (draft.mode && ours->mode && draft.ino != ours->ino) {
        if (place_settle(merge, &place, place.draft.text, &place.row.source, err) < 0)
            return -1;
    } else if (draft.mode && io_unlink(place.dir, place.draft.text, 0) < 0) {
        return error_sys(err, "cannot remove an unfinished copy");
    }
    if (ours->mode && entry_same_file(ours, &place.found))
        return place_record_published(merge, &place, ours, &intent.local, err);
    return 0;
}
