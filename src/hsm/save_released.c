/* Saves the name and attributes of a released file or a stub, without its data. */
#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "fs/lustre/files.h"
#include "hsm/released.h"
#include "hsm/save_matter.h"

/* With a ctime of 0, so that the marker is looked at each time. */
static int record_released(struct matter *matter, struct error *err)
{
    matter->node.ctime = 0;
    if (!matter_is_recorded(matter))
        return matter_record(matter, true, err);
    matter->saver->totals->unchanged++;
    return 0;
}

/* The version that the marker names, or in another archive one with the same content. */
static int find_released_version(const struct matter *matter, const struct fs_marker *marker,
                                 struct hex128 *id, struct error *err)
{
    const char *const ids[] = {marker->version, matter->same.node.version.text,
                               matter->former.node.version.text};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        AUTO_ROW row = {0};
        int found = names_version(matter->archive, ids[i], &row, err);
        if (found < 0)
            return -1;
        if (found && strcmp(version_from(row.at).checksum.text, marker->checksum) == 0) {
            *id = version_from(row.at).id;
            return 0;
        }
    }
    return error_set(err, ENODATA,
                     "it is released, and this archive lacks its data; run millrace restore first");
}

/* Another HSM or a client's cache has its data. What the archive has of it stays as it is. */
static int save_foreign(struct matter *matter, const struct fs_marker *marker, struct error *err)
{
    if (!matter_kept_its_name(matter) ||
        !entry_looks_same(&matter->same.node.entry, &matter->seen->entry))
        return error_set(err, ENODATA,
                         "it is released to Lustre's archive id %u, and this archive lacks its "
                         "data; run millrace restore first",
                         marker->archive_id);
    matter->saver->totals->unchanged++;
    return 0;
}

static int save_released(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    const struct fs *fs = matter->saver->hsm->fs;
    struct entry entry = seen->entry;
    struct fs_marker marker;
    struct hex128 version;
    AUTO_FD int fd = openat(seen->dir, seen->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &entry) < 0)
        return error_sys(err, "cannot examine it");
    if (entry.ino != seen->entry.ino || fs_find_released(fs, fd, "", &marker, err) <= 0)
        return error_set(err, EAGAIN, "it kept changing while it was being read");
    if (!*marker.version)
        return save_foreign(matter, &marker, err);
    if (marker.is_moving) {
        entry.mtime = marker.mtime;
        entry.size = (uint64_t)marker.length;
    }
    if (!fs_lustre(fs) && !entry_looks_same(&entry, &matter->same.node.entry) &&
        released_require_unwritten(seen->dir, seen->name, err) < 0)
        return -1;
    /* It was truncated by name, so its content is new, and only a gate can supply it. */
    if (entry.size != (uint64_t)marker.size)
        return !fs_lustre(fs) && released_require_gate(fd, err) < 0 ? -1 : save_file(matter, err);
    if (find_released_version(matter, &marker, &version, err) < 0 ||
        matter_describe(matter, fd, &entry, err) < 0)
        return -1;
    matter_choose_file(matter, version);
    return record_released(matter, err);
}

/* The archive goes on having the file, under the stub's name. */
static int save_stub(struct matter *matter, const struct entry *stub,
                     const struct fs_marker *marker, struct error *err)
{
    struct hsm *hsm = matter->saver->hsm;
    if (released_vouch(matter->archive, stub, matter->seen->id, marker, &matter->same, err) < 0) {
        if (err->code == ENOKEY)
            report(&hsm->warnings, "%s/%s is left out: it is not a stub that this archive made",
                   hsm->shown_root, stub->path);
        return err->code == ENOKEY ? 0 : -1;
    }
    matter->node = matter->same.node;
    matter->node.file = fs_id_show(matter->seen->id);
    matter->node.entry.nlink = stub->nlink;
    if (released_note(hsm, err) < 0)
        return -1;
    return strcmp(matter->node.file.text, matter->same.node.file.text) == 0
               ? record_released(matter, err)
               : matter_record(matter, true, err);
}

int save_if_released(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    struct entry entry = seen->entry;
    struct fs_marker marker;
    AUTO_BUFFER target = {0};
    if (S_ISLNK(entry.mode) && !*entry.target &&
        entry_read_target(seen->dir, seen->name, &entry, &target) < 0)
        return io_is_mishap(errno) ? error_sys(err, "cannot examine it") : 1;
    int found = released_find(matter->saver->hsm->fs, seen->dir, seen->name, &entry, &marker, err);
    if (found <= 0)
        return found < 0 ? -1 : 1;
    if (saver_must_tie(matter->saver, seen))
        return error_set(err, EBUSY, "it is released; run millrace restore first");
    return S_ISLNK(entry.mode) ? save_stub(matter, &entry, &marker, err)
                               : save_released(matter, err);
}
