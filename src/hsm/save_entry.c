#include "hsm/save_entry.h"

#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "fs/guard.h"
#include "fs/lustre/files.h"
#include "hsm/member.h"
#include "hsm/save_matter.h"

static void matter_free(struct matter *matter)
{
    known_free(&matter->former);
    known_free(&matter->same);
    buffer_free(&matter->xattrs);
}

int save_stored(void *context, const struct db_value *note, struct error *err)
{
    struct saver *saver = context;
    struct node node = node_from(note + 2);
    saver->totals->copied++;
    saver->hsm->mover.files_moved++;
    return names_record(saver->hsm->archive, note[0].number, note[1].bytes, &node, true, err);
}

bool saver_only_looks(const struct saver *saver)
{
    return saver->proxy && saver->proxy->only_looks;
}

int saver_want(const struct saver *saver, const struct sighting *seen, const char *hint,
               struct error *err)
{
    struct walk_item item = {seen->entry, seen->dir, seen->name, -1, -1, 0, -1};
    return saver->proxy->want(saver->proxy->context, &item, seen->id, hint, err);
}

static bool is_current(const struct saver *saver, const struct known *known,
                       const struct sighting *seen)
{
    return known->node.id != 0 && !known->is_damaged && !saver_must_tie(saver, seen) &&
           node_is_current(&known->node, seen->id, &seen->entry);
}

static int look_up_name(struct matter *matter, struct error *err)
{
    if (*matter->seen->entry.path && names_last(matter->archive, &matter->name, LATEST, err) < 0)
        return -1;
    return matter->name.node == 0
               ? 0
               : names_node_at(matter->archive, matter->name.node, LATEST, &matter->former, err);
}

static int look_up_file(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    const struct node *same = &matter->same.node;
    if (*seen->entry.path && names_node_of(matter->archive, seen->id, &matter->same, err) < 0)
        return -1;
    if (same->id == ROOT_NODE || (same->entry.mode & S_IFMT) != (seen->entry.mode & S_IFMT))
        matter->same.node = (struct node){.entry = ENTRY_NONE};
    return 0;
}

/* A directory that was made anew under an old name goes on as the old one, so that what was
 * deleted in it can still be found by its path. But nobody inherits another's private one. */
static int choose_directory(struct matter *matter, struct error *err)
{
    const struct node *former = &matter->former.node;
    matter->node.id = *matter->seen->entry.path ? matter->same.node.id : ROOT_NODE;
    if (matter->node.id != 0 || !S_ISDIR(former->entry.mode) ||
        node_is_closed_to(former, &matter->node.entry))
        return 0;
    int has_moved =
        name_stands(&matter->name, LATEST) ? 0 : names_is_named(matter->archive, former->id, err);
    matter->node.id = has_moved == 0 ? former->id : 0;
    return has_moved < 0 ? -1 : 0;
}

/* After `mv d old; mkdir d` two directories have a claim to one node, one by its id and one by its
 * name. So looking, choosing and recording are one step. */
static int record_directory(struct matter *matter, struct error *err)
{
    matter->saver->totals->updated++;
    HOLD(&matter->archive->lock);
    if (look_up_name(matter, err) < 0 || look_up_file(matter, err) < 0 ||
        choose_directory(matter, err) < 0)
        return -1;
    return names_record(matter->archive, matter->seen->parent, matter->name.text, &matter->node,
                        !is_current(matter->saver, &matter->same, matter->seen), err);
}

static int save_other(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    struct entry entry = seen->entry;
    AUTO_BUFFER target = {0};
    AUTO_FD int fd = openat(seen->dir, seen->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &entry) < 0 ||
        entry_read_target(fd, "", &entry, &target) < 0)
        return error_sys(err, "cannot examine it");
    if (entry.ino != seen->entry.ino || (entry.mode & S_IFMT) != (seen->entry.mode & S_IFMT))
        return error_set(err, EAGAIN, "it kept changing while it was being read");
    entry_settle(&entry);
    if (matter_describe(matter, fd, &entry, err) < 0)
        return -1;
    if (S_ISDIR(entry.mode))
        return record_directory(matter, err);
    if (strcmp(entry.target, matter->same.node.entry.target) == 0)
        matter->node.id = matter->same.node.id;
    return matter_record(matter, true, err);
}

enum { PAST_VERSIONS = 2 };

/* The version that the file had, or with `which` 1 its name, if it is of this size. */
static int past_version(const struct matter *matter, int which, uint64_t size, struct row *row,
                        struct error *err)
{
    const struct node *node = which == 0 ? &matter->same.node : &matter->former.node;
    if (!*node->version.text || node->entry.size != size)
        return 0;
    return names_version(matter->archive, node->version.text, row, err);
}

/* Looks for the file's content among those. Returns 1 if `row` holds such a version. */
static int find_version(const struct matter *matter, const struct reading *reading, struct row *row,
                        struct error *err)
{
    struct hex128 checksum = {0};
    for (int i = 0; i < PAST_VERSIONS; i++) {
        int found = past_version(matter, i, reading->entry.size, row, err);
        if (found < 0 ||
            (found && !*checksum.text && reading_checksum(reading, NULL, &checksum, err) < 0))
            return -1;
        if (found && strcmp(version_from(row->at).checksum.text, checksum.text) == 0)
            return 1;
    }
    return 0;
}

static int store_data(struct matter *matter, const struct reading *reading, struct version version,
                      struct error *err)
{
    struct mover *mover = &matter->saver->hsm->mover;
    struct db_value note[2 + NODE_COLUMNS + 1] = {db_int(matter->seen->parent),
                                                  db_text(matter->name.text)};
    node_to(&matter->node, note + 2);
    mover->files_found++;
    mover->bytes_found += reading->layout.stream_bytes;
    return member_store(matter->saver->packer, reading, version, note, err);
}

/* A file that was only restored has a new ctime, which is recorded but is no change. */
static int record_same_data(struct matter *matter, struct error *err)
{
    bool is_unchanged = matter_is_recorded(matter);
    matter->saver->totals->unchanged += is_unchanged;
    matter->saver->totals->updated -= is_unchanged;
    return matter_record(matter, true, err);
}

/* Root's `rsync -X` onto a released file removes its marker, and leaves one hole. */
static bool may_have_lost_marker(const struct matter *matter)
{
    return matter->node.entry.size > 0 &&
           entry_looks_same(&matter->same.node.entry, &matter->node.entry) &&
           !fs_lustre(matter->saver->hsm->fs) && guard_was_used(fs_root(matter->saver->hsm->fs));
}

static int lost_marker(struct error *err)
{
    return error_set(err, ENODATA,
                     "it seems to have lost its release marker; delete it and run millrace "
                     "undelete, or touch it if it is meant to be all zeros");
}

static int require_data(int fd, struct error *err)
{
    if (lseek(fd, 0, SEEK_DATA) >= 0 || io_unsupported(errno))
        return 0;
    return errno == ENXIO ? lost_marker(err) : error_sys(err, "cannot look for its data");
}

static int want_data(const struct matter *matter, struct error *err)
{
    AUTO_BUFFER hint = {0};
    for (int i = 0; i < PAST_VERSIONS; i++) {
        AUTO_ROW row = {0};
        if (i > 0 && strcmp(matter->same.node.version.text, matter->former.node.version.text) == 0)
            break;
        int found = past_version(matter, i, matter->seen->entry.size, &row, err);
        if (found < 0)
            return -1;
        if (found)
            record_format(RECORD_VERSION, row.at, &hint);
    }
    return buffer_check(&hint, err) < 0
               ? -1
               : saver_want(matter->saver, matter->seen, buffer_text(&hint), err);
}

/* A record has no ctime if its file was open for writing, or released. */
static bool is_older(const struct node *node, const struct node *record)
{
    return record->ctime != 0 ? node->ctime < record->ctime
                              : record->id != 0 && entry_time_ns(node->entry.mtime) <
                                                       entry_time_ns(record->entry.mtime);
}

/* It may have changed since, but an older version must not follow a newer one. */
static bool is_delivered(const struct matter *matter)
{
    const struct delivery *got = matter->seen->delivery;
    return got && strcmp(got->node.file.text, fs_id_show(matter->seen->id).text) == 0 &&
           (got->node.ctime == entry_time_ns(matter->seen->entry.ctime) ||
            !is_older(&got->node, &matter->same.node));
}

static int save_delivered(struct matter *matter, struct error *err)
{
    const struct delivery *got = matter->seen->delivery;
    AUTO_ROW row = {0};
    int found = names_version(matter->archive, got->node.version.text, &row, err);
    if (found < 0)
        return -1;
    /* The hint was old: that version has expired since, or was found to be damaged. */
    if (!got->version && (!found || version_from(row.at).is_damaged))
        return want_data(matter, err);
    matter->node = got->node;
    matter->node.ctime = got->has_writer ? 0 : got->node.ctime;
    matter_choose_file(matter, got->node.version);
    if (!got->version)
        return record_same_data(matter, err);
    struct hex128 of_zeros = checksum_finish(&(struct checksum){0}, got->version->size);
    if (!found && may_have_lost_marker(matter) &&
        strcmp(got->version->checksum.text, of_zeros.text) == 0)
        return lost_marker(err);
    return matter_record_copy(matter, got->version, err);
}

/* Returns 1, and does nothing, unless Lustre's data version shows that its content is as it was. */
static int save_if_proven(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    const struct node *was = &matter->same.node;
    struct hsm *hsm = matter->saver->hsm;
    AUTO_READING reading = READING_INIT;
    if (!fs_lustre(hsm->fs) || was->id == 0 || !entry_looks_same(&was->entry, &seen->entry) ||
        matter->same.is_damaged || saver_must_tie(matter->saver, seen) || seen->delivery)
        return 1;
    if (reading_open(&reading, hsm, seen->dir, seen->name, &seen->entry, err) < 0)
        return -1;
    if (!reading_proves(reading.data_version, &reading.entry, was))
        return 1;
    if (matter_describe_read(matter, &reading, err) < 0)
        return -1;
    matter_choose_file(matter, was->version);
    return record_same_data(matter, err);
}

int save_file(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    struct saver *saver = matter->saver;
    AUTO_READING reading = READING_INIT;
    AUTO_ROW row = {0};
    int is_left = save_if_proven(matter, err);
    if (is_left <= 0)
        return is_left;
    if (saver->proxy)
        return is_delivered(matter) ? save_delivered(matter, err) : want_data(matter, err);
    if (reading_open(&reading, saver->hsm, seen->dir, seen->name, &seen->entry, err) < 0 ||
        matter_describe_read(matter, &reading, err) < 0)
        return -1;
    int found = find_version(matter, &reading, &row, err);
    if (found < 0)
        return -1;
    if (!found && may_have_lost_marker(matter) && require_data(reading.fd, err) < 0)
        return -1;
    struct version version =
        found ? version_from(row.at) : (struct version){.id = version_ids_next(&saver->ids)};
    matter_choose_file(matter, version.id);
    if (found && !version.is_damaged && !saver_must_tie(saver, seen))
        return reading_confirm(&reading, version.checksum, err) < 0 ? -1
                                                                    : record_same_data(matter, err);
    /* A damaged version keeps its id, so all that refers to it is mended too. */
    return (saver->copies ? save_tied : store_data)(matter, &reading, version, err);
}

static int save_changed(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    if (S_ISDIR(seen->entry.mode))
        return save_other(matter, err);
    if (look_up_file(matter, err) < 0)
        return -1;
    if (is_current(matter->saver, &matter->same, seen)) {
        matter->node = matter->same.node;
        return matter_record(matter, false, err);
    }
    int is_whole = save_if_released(matter, err);
    if (is_whole <= 0)
        return is_whole;
    return S_ISREG(seen->entry.mode) ? save_file(matter, err) : save_other(matter, err);
}

int save_entry(struct saver *saver, const struct sighting *seen, int64_t *node, struct error *err)
{
    __attribute__((cleanup(matter_free))) struct matter matter = {
        .saver = saver,
        .archive = saver->hsm->archive,
        .seen = seen,
        .name = {.parent = seen->parent, .text = path_name(seen->entry.path), .node = ROOT_NODE}};
    if (look_up_name(&matter, err) < 0)
        return -1;
    if (saver_only_looks(saver) && S_ISDIR(seen->entry.mode)) {
        /* What is in a directory that has moved may lose its names before that is recorded. */
        bool has_stayed = name_stands(&matter.name, LATEST) &&
                          strcmp(matter.former.node.file.text, fs_id_show(seen->id).text) == 0;
        *node = has_stayed ? matter.name.node : 0;
        return 0;
    }
    if (name_stands(&matter.name, LATEST) && is_current(saver, &matter.former, seen)) {
        saver->totals->unchanged++;
        *node = matter.name.node;
        return 0;
    }
    int result = save_changed(&matter, err);
    *node = matter.node.id;
    return result;
}
