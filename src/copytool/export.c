/* A walk notes the versions, and they are then read in the order in which they lie in their packs.
 */
#include "copytool/export.h"

#include <string.h>

#include "base/dir.h"
#include "copytool/plain_store.h"
#include "fs/lustre/agent.h"
#include "fs/lustre/marker.h"
#include "hsm/fetch.h"
#include "hsm/names.h"
#include "hsm/sight.h"
#include "move/attrs.h"

struct exporting {
    struct hsm *hsm;
    struct export *request;
    const struct lustre *lustre;
    int root;
};

/* Returns 1 if the directory has a copy with this checksum, or with any if that is NULL. */
static int has_copy(const struct exporting *exporting, struct fs_id fid, const char *checksum,
                    int64_t size, struct error *err)
{
    int format = exporting->request->format;
    AUTO_PLAIN_COPY(copy);
    if (plain_copy_open(exporting->root, fid, format, &copy, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    return (int64_t)copy.entry.size == size &&
           (!checksum || (strcmp(copy.checksum.text, checksum) == 0 &&
                          plain_find(exporting->root, fid, format, err) == format));
}

/* Another copytool archived it under the same id, perhaps to this very directory. */
static int note_unmarked(const struct exporting *exporting, struct fs_id fid, int64_t size,
                         struct error *err)
{
    int found = has_copy(exporting, fid, NULL, size, err);
    if (found == 0)
        return error_set(err, ENOKEY, "millrace did not archive it, and %s has no copy of it",
                         exporting->request->to);
    exporting->request->unchanged += found > 0;
    return found < 0 ? -1 : 0;
}

static int note(void *context, const struct walk_item *item, struct fs_id fid, struct error *err)
{
    const struct exporting *exporting = context;
    struct hsm *hsm = exporting->hsm;
    struct lustre_state state;
    struct fs_marker marker;
    if (!S_ISREG(item->entry.mode))
        return 0;
    AUTO_FD int fd = lustre_open_idle(item->dir, item->name);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    if (state.archive_id != hsm->archive->config->id ||
        !(lustre_state_is_clean(state) || (state.flags & LUSTRE_RELEASED))) {
        exporting->request->skipped++;
        return 0;
    }
    int found = lustre_marker_read(fd, fid, &marker, err);
    if (found < 0)
        return -1;
    if (!found || marker.archive_id != state.archive_id)
        return note_unmarked(exporting, fid, (int64_t)item->entry.size, err);
    if ((found = has_copy(exporting, fid, marker.checksum, marker.size, err)) != 0) {
        exporting->request->unchanged += found > 0;
        return found < 0 ? -1 : 0;
    }
    hsm->mover.files_found++;
    hsm->mover.bytes_found += marker.size;
    return db_run(hsm->archive->index, "want",
                  DB_ARGS(db_text(marker.version), db_int((int64_t)fid.high),
                          db_int((int64_t)fid.low), db_text(""), db_text(item->entry.path)),
                  NULL, NULL, err);
}

static int write_copy(const struct exporting *exporting, const struct fetched *fetched,
                      struct fs_id fid, struct error *err)
{
    struct entry entry = ENTRY_NONE;
    struct fs_marker marker;
    AUTO_BUFFER layout = {0};
    AUTO_BUFFER xattrs = {0};
    AUTO_FD int fd = lustre_open_fid(exporting->lustre, fid, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || entry_stat(fd, "", ENTRY_CACHED, &entry) < 0)
        return error_sys(err, "cannot open it");
    int is_marked = lustre_marker_read(fd, fid, &marker, err);
    if (is_marked < 0 || lustre_layout_read(fd, &layout, err) < 0 ||
        attrs_read(fd, XATTRS_ALL, &xattrs, err) < 0)
        return -1;
    if (!is_marked || strcmp(marker.checksum, fetched->version.checksum.text) != 0)
        return error_set(err, EAGAIN, "it was archived again meanwhile; export it again");
    close_fd(&fd);
    const struct plain_description description = {fetched->version.checksum, &layout, &entry,
                                                  &xattrs, ATTRS_EVERYTHING};
    AUTO_PLAIN_DRAFT(draft);
    if (plain_draft_open(exporting->root, fid, exporting->request->format, &draft, err) < 0 ||
        fetched_write(fetched, draft.fd, err) < 0)
        return -1;
    return plain_draft_publish(&draft, &description, err);
}

static int take(void *context, const struct fetched *fetched, struct error *err)
{
    const struct exporting *exporting = context;
    const struct fs_id fid = {(uint64_t)fetched->rest[1].number, (uint64_t)fetched->rest[2].number};
    exporting->hsm->mover.files_moved++;
    if (write_copy(exporting, fetched, fid, err) == 0)
        exporting->request->written++;
    else if (fetch_is_fatal(err))
        return -1;
    else
        hsm_fail(exporting->hsm, fetched->rest[0].bytes, err);
    return 0;
}

static int fail_unknown(void *hsm, const struct db_value *columns, struct error *err)
{
    names_no_version(err);
    hsm_fail(hsm, columns[0].bytes, err);
    return 0;
}

int hsm_export(struct hsm *hsm, struct export *request, struct error *err)
{
    const struct lustre *lustre = fs_lustre(hsm->fs);
    if (!lustre)
        return error_set(err, ENOTSUP,
                         "%s is not on Lustre, or its library is not installed; "
                         "millrace recover writes any archive out as plain files",
                         fs_path(hsm->fs));
    if (geteuid() != 0)
        return error_set(err, EPERM, "only root can export an archive");
    if (dir_refuse_planted(request->to, err) < 0 || dir_make_all(request->to, 0700, err) < 0)
        return -1;
    AUTO_FD int root = plain_open_root(request->to, err);
    if (root < 0)
        return -1;
    struct exporting exporting = {hsm, request, lustre, root};
    for (size_t i = 0; i < request->paths->count; i++)
        if (sight_walk_existing(hsm, request->paths->items[i], note, &exporting, err) < 0)
            hsm_fail(hsm, request->paths->items[i], err);
    const struct fetch fetch = {hsm, "versions_to_export",
                                .threads = mover_threads(&hsm->mover, fs_root(hsm->fs), root),
                                .take = take, .context = &exporting};
    if (rows_each(hsm->archive->index, "wanted_but_unknown", NULL, fail_unknown, hsm, err) < 0)
        return -1;
    return fetch_all(&fetch, err);
}
