#include "copytool/plain_chores.h"

#include <dirent.h>
#include <string.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "copytool/plain_store.h"

/* Lustre keeps the sequences between these for itself. */
#define FIRST_INODE_SEQUENCE UINT64_C(12)
#define FIRST_NORMAL_SEQUENCE UINT64_C(0x200000400)

/* Returns 0 if the chore is to go on. */
static int forgive(struct plain_chore *chore, int result, const struct error *err)
{
    if (result == 0 || chore->stops_at_error)
        return result;
    chore->failures++;
    report(&chore->failed, "%s", err->text);
    return 0;
}

static int format_of(const struct plain_chore *chore)
{
    return chore->archive->format == 2 ? 2 : 1;
}

static bool is_level(const char *name)
{
    return strlen(name) == 4 && strspn(name, "0123456789abcdef") == 4;
}

static unsigned char type_of(int dir, const char *name, unsigned char type)
{
    struct stat found;
    return type == DT_UNKNOWN && fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) == 0
               ? (unsigned char)IFTODT(found.st_mode)
               : type;
}

/* A new file system hands out the FIDs of an old one again. */
static int require_no_copy(const struct plain_chore *chore, struct fs_id fid, struct error *err)
{
    int format = plain_find(chore->root, fid, 0, err);
    if (format < 0)
        return err->code == ENOENT ? 0 : -1;
    return error_set(err, EEXIST, "the archive already has %s; move it away first",
                     plain_path_of(fid, format, "").text);
}

/* Links the files beside `source`, if that is a copy by its FID, and then itself. */
static int link_copy(const struct plain_chore *chore, const char *source, bool has_sidecars,
                     struct fs_id fid, struct error *err)
{
    struct plain_path to = plain_path_of(fid, format_of(chore), "");
    if (require_no_copy(chore, fid, err) < 0 || plain_make_room(chore->root, &to, err) < 0)
        return -1;
    for (const char *const *suffix = plain_sidecars; *suffix; suffix++) {
        struct plain_path beside = plain_path_of(fid, format_of(chore), *suffix);
        AUTO_FREE char *from = text_format(err, "%s%s", source, *suffix);
        if (!from)
            return -1;
        io_unlink(chore->root, beside.text, 0);
        if (has_sidecars && io_link(chore->root, from, chore->root, beside.text) < 0 &&
            errno != ENOENT)
            return error_sys(err, "cannot link %s", from);
    }
    if (io_link(chore->root, source, chore->root, to.text) < 0)
        return error_sys(err, "cannot link it to %s", to.text);
    return plain_sync_name(chore->root, &to, err);
}

struct import {
    struct plain_chore *chore;
    uint32_t archive_id;
    const char *to;
    const char *source;
    int dir;
};

static int import_file(const struct import *import, const char *source, bool has_sidecars,
                       const char *to, struct error *err)
{
    struct plain_chore *chore = import->chore;
    struct stat like;
    struct fs_id fid;
    if (fstatat(chore->root, source, &like, AT_SYMLINK_NOFOLLOW) < 0)
        return error_sys(err, "cannot import %s", source);
    if (!S_ISREG(like.st_mode))
        return error_set(err, EINVAL, "cannot import %s: it is not a regular file", source);
    if (lstat(to, &(struct stat){0}) == 0)
        return error_set(err, EEXIST, "cannot import %s: %s exists", source, to);
    if (!chore->archive->is_dry_run) {
        if (lustre_import(to, import->archive_id, &like, &fid, err) < 0)
            return error_wrap(err, "%s", to);
        if (link_copy(chore, source, has_sidecars, fid, err) < 0) {
            unlink(to);
            return error_wrap(err, "cannot import %s", source);
        }
    }
    report(&chore->done, "import %s as %s", source, to);
    return 0;
}

static int import_tree(struct import import, const char *source, struct error *err);

static int import_entry(void *context, const char *name, unsigned char type, struct error *err)
{
    const struct import *import = context;
    bool is_dir = type_of(import->dir, name, type) == DT_DIR;
    if (is_dir && !*import->source && (is_level(name) || strcmp(name, "shadow") == 0))
        return 0;
    AUTO_FREE char *source = path_join(import->source, name, err);
    AUTO_FREE char *to = source ? path_join(import->to, source, err) : NULL;
    if (!to)
        return -1;
    return forgive(import->chore,
                   is_dir ? import_tree(*import, source, err)
                          : import_file(import, source, false, to, err),
                   err);
}

static int import_tree(struct import import, const char *source, struct error *err)
{
    AUTO_FREE char *to = path_join(import.to, source, err);
    if (!to)
        return -1;
    AUTO_FD int dir =
        openat(import.chore->root, *source ? source : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_sys(err, "cannot import %s", source);
    if (!import.chore->archive->is_dry_run && dir_make_all(to, 0700, err) < 0)
        return -1;
    import.source = source;
    import.dir = dir;
    return dir_each(dir, import_entry, &import, err);
}

static int import_fid(const struct import *import, const struct lustre *lustre, struct fs_id fid,
                      struct error *err)
{
    struct fid_text shown = lustre_fid_show(fid);
    AUTO_FD int existing = lustre_open_fid(lustre, fid, O_PATH);
    if (existing >= 0)
        return error_set(err, EEXIST, "cannot import %s: that file still exists", shown.text);
    if (errno != ENOENT)
        return error_sys(err, "cannot tell whether %s still exists", shown.text);
    int format = plain_find(import->chore->root, fid, import->chore->archive->format, err);
    if (format < 0)
        return error_wrap(err, "cannot import %s", shown.text);
    return import_file(import, plain_path_of(fid, format, "").text, true, import->to, err);
}

int plain_import(struct plain_chore *chore, const struct lustre *lustre, uint32_t archive_id,
                 const char *source, const char *to, struct error *err)
{
    const struct import import = {chore, archive_id, .to = to};
    struct fs_id fid;
    struct stat found;
    if (lustre_fid_parse(source, &fid))
        return import_fid(&import, lustre, fid, err);
    AUTO_FREE char *tidy = path_absolute("/", source, err);
    if (!tidy)
        return -1;
    if (tidy[1] && !path_is_plain(tidy + 1))
        return error_set(err, EINVAL, "cannot import %s: it leaves the archive", source);
    return fstatat(chore->root, source, &found, 0) == 0 && S_ISDIR(found.st_mode)
               ? import_tree(import, tidy + 1, err)
               : import_file(&import, source, false, to, err);
}

/* The copy goes last, so that an interrupted move can be repeated. */
static int move_copy(const struct plain_chore *chore, struct fs_id from, int from_format,
                     struct fs_id to, struct error *err)
{
    struct plain_path old = plain_path_of(from, from_format, "");
    struct plain_path new = plain_path_of(to, format_of(chore), "");
    if (plain_make_room(chore->root, &new, err) < 0)
        return -1;
    for (const char *const *suffix = plain_sidecars; *suffix; suffix++) {
        struct plain_path beside = plain_path_of(from, from_format, *suffix);
        if (io_rename(chore->root, beside.text, chore->root,
                      plain_path_of(to, format_of(chore), *suffix).text, 0) < 0 &&
            errno != ENOENT)
            return error_sys(err, "cannot move %s", beside.text);
    }
    if (io_move_exclusive(chore->root, old.text, chore->root, new.text) < 0)
        return error_sys(err, "cannot move %s to %s", old.text, new.text);
    return 0;
}

static int parse_fid(const char *text, struct fs_id *fid, struct error *err)
{
    if (lustre_fid_parse(text, fid) &&
        (fid->high >= FIRST_NORMAL_SEQUENCE ||
         (fid->high >= FIRST_INODE_SEQUENCE && fid->high <= UINT32_MAX)))
        return 0;
    return error_set(err, EINVAL, "'%s' is not a file's FID", text);
}

int plain_rebind(struct plain_chore *chore, const char *from, const char *to, struct error *err)
{
    struct fs_id old, new;
    if (parse_fid(from, &old, err) < 0 || parse_fid(to, &new, err) < 0)
        return -1;
    int format = plain_find(chore->root, old, chore->archive->format, err);
    bool moves = !fs_id_equal(old, new);
    struct plain_path path = plain_path_of(new, format_of(chore), "");
    if (format < 0 || (moves && require_no_copy(chore, new, err) < 0) ||
        (moves && !chore->archive->is_dry_run &&
         (move_copy(chore, old, format, new, err) < 0 ||
          plain_sync_name(chore->root, &path, err) < 0)))
        return error_wrap(err, "cannot rebind %s", from);
    report(&chore->done, "rebind %s to %s", from, to);
    return 0;
}

static int rebind_line(struct plain_chore *chore, char *line, struct error *err)
{
    static const char blanks[] = " \t\r\n";
    char *rest;
    const char *from = strtok_r(line, blanks, &rest);
    if (!from || *from == '#')
        return 0;
    const char *to = strtok_r(NULL, blanks, &rest);
    return to ? plain_rebind(chore, from, to, err)
              : error_set(err, EINVAL, "a line has two FIDs, the old and the new");
}

int plain_rebind_list(struct plain_chore *chore, const char *path, struct error *err)
{
    FILE *list = fopen(path, "re");
    if (!list)
        return error_sys(err, "cannot open %s", path);
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    int result = 0;
    for (long long number = 1; result == 0 && getline(&line, &room, list) >= 0; number++)
        if (rebind_line(chore, line, err) < 0)
            result = forgive(chore, error_wrap(err, "%s:%lld", path, number), err);
    if (result == 0 && ferror(list))
        result = error_sys(err, "cannot read %s", path);
    fclose(list);
    return result;
}

struct tour {
    struct plain_chore *chore;
    int (*visit)(const struct tour *tour, struct fs_id fid, struct error *err);
    bool prunes;
    uint64_t *sequence;
    int dir;
    int depth;
};

static int tour_entry(void *context, const char *name, unsigned char type, struct error *err)
{
    const struct tour *tour = context;
    struct fs_id fid;
    if (lustre_fid_parse(name, &fid) && type_of(tour->dir, name, type) == DT_REG)
        return forgive(tour->chore, tour->visit(tour, fid, err), err);
    if (!is_level(name) || type_of(tour->dir, name, type) != DT_DIR)
        return 0;
    AUTO_FD int dir = dir_open(tour->dir, name);
    struct tour below = *tour;
    below.dir = dir;
    below.depth++;
    int result =
        dir < 0 ? error_sys(err, "cannot open %s", name) : dir_each(dir, tour_entry, &below, err);
    if (tour->prunes)
        unlinkat(tour->dir, name, AT_REMOVEDIR);
    return forgive(tour->chore, result, err);
}

static int make_tour(struct tour tour, struct error *err)
{
    AUTO_FD int root = plain_open_root(tour.chore->archive->root, err);
    tour.dir = root;
    return root < 0 ? -1 : dir_each(root, tour_entry, &tour, err);
}

static int convert_copy(const struct tour *tour, struct fs_id fid, struct error *err)
{
    struct plain_chore *chore = tour->chore;
    int format = tour->depth == 1 ? 2 : 1;
    if (format == format_of(chore))
        return 0;
    struct plain_path old = plain_path_of(fid, format, "");
    struct plain_path new = plain_path_of(fid, format_of(chore), "");
    if (faccessat(chore->root, new.text, F_OK, 0) == 0)
        return error_set(err, EEXIST, "the archive has both %s and %s; remove the stale one",
                         old.text, new.text);
    if (!chore->archive->is_dry_run && move_copy(chore, fid, format, fid, err) < 0)
        return -1;
    report(&chore->done, "move %s to %s", old.text, new.text);
    return 0;
}

int plain_convert(struct plain_chore *chore, struct error *err)
{
    if (make_tour((struct tour){chore, convert_copy, .prunes = !chore->archive->is_dry_run}, err) <
        0)
        return -1;
    return io_sync_filesystem(chore->root) < 0 ? error_sys(err, "cannot sync the archive") : 0;
}

static int note_sequence(const struct tour *tour, struct fs_id fid, struct error *err)
{
    if (fid.high > *tour->sequence)
        *tour->sequence = fid.high;
    return 0;
}

int plain_max_sequence(struct plain_chore *chore, uint64_t *sequence, struct error *err)
{
    *sequence = 0;
    return make_tour((struct tour){chore, note_sequence, .sequence = sequence}, err);
}
