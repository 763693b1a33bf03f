#include "hsm/save_entry.h"

#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/guard.h"
#include "fs/lustre/files.h"
#include "hsm/commit.h"
#include "hsm/member.h"
#include "hsm/released.h"
#include "move/attrs.h"

/* A name, and what the archive knows of it. */
struct matter {
    struct saver *saver;
    struct archive *archive;
    const struct sighting *seen;
    struct name name;
    struct known former; /* what last had this name */
    struct known same;   /* this file, under any name */
    struct node node;    /* what is to be recorded */
    struct buffer xattrs;
};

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

static int record(struct matter *matter, bool is_new, struct error *err)
{
    if (saver_only_looks(matter->saver))
        return saver_want(matter->saver, matter->seen, NULL, err);
    matter->saver->totals->updated++;
    HOLD(&matter->archive->lock);
    return names_record(matter->archive, matter->seen->parent, matter->name.text, &matter->node,
                        is_new, err);
}

/* Whether the name has led to this file all along. */
static bool kept_its_name(const struct matter *matter)
{
    return name_stands(&matter->name, LATEST) && matter->name.node == matter->same.node.id;
}

static void make_node(struct matter *matter, const struct entry *entry)
{
    matter->node = (struct node){.file = fs_id_show(matter->seen->id),
                                 .entry = *entry,
                                 .ctime = entry_time_ns(entry->ctime),
                                 .xattrs = matter->xattrs};
}

static int describe(struct matter *matter, int fd, const struct entry *entry, struct error *err)
{
    if (attrs_read(fd, attrs_own_scope(), &matter->xattrs, err) < 0)
        return -1;
    make_node(matter, entry);
    return 0;
}

static int describe_read(struct matter *matter, const struct reading *reading, struct error *err)
{
    if (reading_describe(reading, &matter->xattrs, err) < 0)
        return -1;
    make_node(matter, &reading->entry);
    matter->node.ctime = reading->has_writer ? 0 : matter->node.ctime;
    return 0;
}

static bool must_tie(const struct saver *saver, const struct sighting *seen)
{
    return saver->copies && saver->copies->is_required && S_ISREG(seen->entry.mode);
}

static bool is_current(const struct saver *saver, const struct known *known,
                       const struct sighting *seen)
{
    return known->node.id != 0 && !known->is_damaged && !must_tie(saver, seen) &&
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
 * deleted in it can still be found by its path. */
static int choose_directory(struct matter *matter, struct error *err)
{
    const struct node *former = &matter->former.node;
    matter->node.id = *matter->seen->entry.path ? matter->same.node.id : ROOT_NODE;
    if (matter->node.id != 0 || !S_ISDIR(former->entry.mode))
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
    if (describe(matter, fd, &entry, err) < 0)
        return -1;
    if (S_ISDIR(entry.mode))
        return record_directory(matter, err);
    if (strcmp(entry.target, matter->same.node.entry.target) == 0)
        matter->node.id = matter->same.node.id;
    return record(matter, true, err);
}

enum { PAST_VERSIONS = 2 };

/* The version that the file had, or with `which` 1 its name, if it is of this size. */
static int past_version(const struct matter *matter, int which, uint64_t size, struct row *row,
                        struct error *err)
{
    const struct node *node = which == 0 ? &matter->same.node : &matter->former.node;
    if (!*node->version.text || node->entry.size != size)
        return 0;
    return row_fetch(matter->archive->index, "version_by_id", DB_ARGS(db_text(node->version.text)),
                     row, err);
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

/* An id may be used again by another file, so with a new name and new content it proves nothing. */
static void choose_file(struct matter *matter, struct hex128 version)
{
    bool is_same = kept_its_name(matter) || matter->node.entry.nlink > 1 ||
                   strcmp(version.text, matter->same.node.version.text) == 0;
    matter->node.id = is_same ? matter->same.node.id : 0;
    matter->node.version = version;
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

static bool is_same_inode(const struct copies *copies, const char *key, const struct entry *entry)
{
    struct entry copy;
    return copies->dir >= 0 && entry_stat_below(copies->dir, key, ENTRY_CACHED, &copy) == 0 &&
           copy.dev == entry->dev && copy.ino == entry->ino;
}

/* Fills in the version's checksum. */
static int compare(const struct matter *matter, const struct reading *reading, const char *key,
                   struct version *version, struct error *err)
{
    const struct copies *copies = matter->saver->copies;
    AUTO_BUFFER fetched = {0};
    if (db_run(matter->archive->index, "fetched_checksum", DB_ARGS(db_text(key)), db_take_bytes,
               &fetched, err) < 0 ||
        (fetched.length > 0 && reading_checksum(reading, NULL, &version->checksum, err) < 0))
        return -1;
    if (fetched.length > 0 && strcmp(fetched.data, version->checksum.text) == 0)
        return 0;
    int64_t size = store_size(copies->store, key, err);
    if (size < 0 && err->code == ENOENT)
        err->code = ENOKEY;
    AUTO(download) copy = size < 0 ? NULL : download_open(copies->store, key, err);
    if (!copy)
        return -1;
    if (is_same_inode(copies, key, &reading->entry))
        error_set(err, EINVAL, "that is the same file, not a copy");
    else if (size != version->size)
        error_set(err, EBADMSG, "their sizes differ");
    else if (reading_checksum(reading, copy, &version->checksum, err) == 0)
        return 0;
    return error_wrap(err, "it is not tied to %s/%s", store_url(copies->store), key);
}

static int record_copy(struct matter *matter, const struct version *version, struct error *err)
{
    matter->saver->totals->copied++;
    HOLD(&matter->archive->lock);
    if (commit_add_version(matter->archive, version, err) < 0)
        return -1;
    return names_record(matter->archive, matter->seen->parent, matter->name.text, &matter->node,
                        true, err);
}

static char *find_key(const struct matter *matter, struct error *err)
{
    const struct copies *copies = matter->saver->copies;
    AUTO_BUFFER key = {0};
    if (!copies->is_by_fid)
        return path_join(copies->key, path_below(copies->path, matter->seen->entry.path), err);
    int found = db_run(matter->archive->index, "copy_of", DB_ARGS(db_text(matter->node.file.text)),
                       db_take_bytes, &key, err);
    if (found == 0)
        error_set(err, ENODATA, "%s has no uncompressed copy whose name ends in %s",
                  store_url(copies->store), lustre_fid_show(matter->seen->id).text);
    return found > 0 ? text_format(err, "%s", key.data) : NULL;
}

static int tie_to_copy(struct matter *matter, const struct reading *reading, struct version version,
                       struct error *err)
{
    const struct copies *copies = matter->saver->copies;
    AUTO_FREE char *key = find_key(matter, err);
    AUTO_FREE char *full_key = key ? path_join(copies->folder, key, err) : NULL;
    version = version_of_plain(version.id, copies->source, full_key, reading->layout.size);
    version.is_sparse = layout_has_holes(&reading->layout);
    if (!full_key || compare(matter, reading, key, &version, err) < 0)
        return err->code == ENOKEY && !copies->is_required ? 0 : -1;
    if (reading_confirm(reading, version.checksum, err) < 0)
        return -1;
    return record_copy(matter, &version, err);
}

/* Whether the archive has all that it needs to know of the file, under this name. */
static bool is_recorded(const struct matter *matter)
{
    const struct node *was = &matter->same.node;
    const struct node *is = &matter->node;
    return kept_its_name(matter) && strcmp(was->version.text, is->version.text) == 0 &&
           entry_looks_same(&was->entry, &is->entry) && was->entry.mode == is->entry.mode &&
           was->entry.uid == is->entry.uid && was->entry.gid == is->entry.gid &&
           was->entry.nlink == is->entry.nlink && was->xattrs.length == is->xattrs.length &&
           memcmp(buffer_text(&was->xattrs), buffer_text(&is->xattrs), is->xattrs.length) == 0;
}

/* A file that was only restored has a new ctime, which is recorded but is no change. */
static int record_same_data(struct matter *matter, struct error *err)
{
    bool is_unchanged = is_recorded(matter);
    matter->saver->totals->unchanged += is_unchanged;
    matter->saver->totals->updated -= is_unchanged;
    return record(matter, true, err);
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
    int found = row_fetch(matter->archive->index, "version_by_id",
                          DB_ARGS(db_text(got->node.version.text)), &row, err);
    if (found < 0)
        return -1;
    /* The hint was old: that version has expired since, or was found to be damaged. */
    if (!got->version && (!found || version_from(row.at).is_damaged))
        return want_data(matter, err);
    matter->node = got->node;
    matter->node.ctime = got->has_writer ? 0 : got->node.ctime;
    choose_file(matter, got->node.version);
    if (!got->version)
        return record_same_data(matter, err);
    struct hex128 of_zeros = checksum_finish(&(struct checksum){0}, got->version->size);
    if (!found && may_have_lost_marker(matter) &&
        strcmp(got->version->checksum.text, of_zeros.text) == 0)
        return lost_marker(err);
    return record_copy(matter, got->version, err);
}

/* Returns 1, and does nothing, unless Lustre's data version shows that its content is as it was. */
static int save_if_proven(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    const struct node *was = &matter->same.node;
    struct hsm *hsm = matter->saver->hsm;
    AUTO_READING reading = READING_INIT;
    if (!fs_lustre(hsm->fs) || was->id == 0 || was->entry.size != seen->entry.size ||
        matter->same.is_damaged || must_tie(matter->saver, seen) || seen->delivery)
        return 1;
    if (reading_open(&reading, hsm, seen->dir, seen->name, &seen->entry, err) < 0)
        return -1;
    if (!reading_proves(reading.data_version, &reading.entry, was))
        return 1;
    if (describe_read(matter, &reading, err) < 0)
        return -1;
    choose_file(matter, was->version);
    return record_same_data(matter, err);
}

static int save_file(struct matter *matter, struct error *err)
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
        describe_read(matter, &reading, err) < 0)
        return -1;
    int found = find_version(matter, &reading, &row, err);
    if (found < 0)
        return -1;
    if (!found && may_have_lost_marker(matter) &&
        mover_next_data(reading.fd, 0, reading.layout.size) == reading.layout.size)
        return lost_marker(err);
    struct version version =
        found ? version_from(row.at) : (struct version){.id = version_ids_next(&saver->ids)};
    choose_file(matter, version.id);
    if (found && !version.is_damaged && !must_tie(saver, seen))
        return reading_confirm(&reading, version.checksum, err) < 0 ? -1
                                                                    : record_same_data(matter, err);
    /* A damaged version keeps its id, so all that refers to it is mended too. */
    return (saver->copies ? tie_to_copy : store_data)(matter, &reading, version, err);
}

/* With a ctime of 0, so that the marker is looked at each time. */
static int record_released(struct matter *matter, struct error *err)
{
    matter->node.ctime = 0;
    if (!is_recorded(matter))
        return record(matter, true, err);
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
        int found =
            row_fetch(matter->archive->index, "version_by_id", DB_ARGS(db_text(ids[i])), &row, err);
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
    if (!kept_its_name(matter) || !entry_looks_same(&matter->same.node.entry, &matter->seen->entry))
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
        describe(matter, fd, &entry, err) < 0)
        return -1;
    choose_file(matter, version);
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
               : record(matter, true, err);
}

/* Returns 1, and does nothing, unless it is released or a stub. */
static int save_if_released(struct matter *matter, struct error *err)
{
    const struct sighting *seen = matter->seen;
    struct entry entry = seen->entry;
    struct fs_marker marker;
    AUTO_BUFFER target = {0};
    if (S_ISLNK(entry.mode) && !*entry.target &&
        entry_read_target(seen->dir, seen->name, &entry, &target) < 0)
        return 1;
    int found = released_find(matter->saver->hsm->fs, seen->dir, seen->name, &entry, &marker, err);
    if (found <= 0)
        return found < 0 ? -1 : 1;
    if (must_tie(matter->saver, seen))
        return error_set(err, EBUSY, "it is released; run millrace restore first");
    return S_ISLNK(entry.mode) ? save_stub(matter, &entry, &marker, err)
                               : save_released(matter, err);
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
        return record(matter, false, err);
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
