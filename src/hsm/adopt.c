#include "hsm/adopt.h"

#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/files.h"
#include "hsm/hollow.h"
#include "hsm/intake.h"

static void copies_close(struct copies *copies)
{
    cleanup_store(&copies->store);
    close_fd(&copies->dir);
}

#define AUTO_COPIES __attribute__((cleanup(copies_close))) struct copies

static bool is_in_tree(const struct hsm *hsm, const char *url)
{
    for (const struct archive_config *at = hsm->config->archives; at; at = at->next) {
        AUTO_FREE char *real = realpath(at->url, NULL);
        if (real && *at->url == '/' && path_below(real, url))
            return false;
    }
    return path_below(fs_path(hsm->fs), url) != NULL;
}

/* What is within the archive is recorded by its key alone, so that the archive can be moved. */
static int copies_open(struct hsm *hsm, const char *url, const char *own, struct copies *copies,
                       struct error *err)
{
    if (is_in_tree(hsm, url))
        return error_set(err, EINVAL, "%s is in the tree itself, so it is no safe copy", url);
    if (!(copies->store = store_open(url, hsm->archive->config, false, err)))
        return -1;
    url = store_url(copies->store);
    const char *folder = path_below(own, url);
    copies->source = folder ? "" : url;
    copies->folder = folder ? folder : "";
    if (*url != '/')
        return 0;
    /* They may have been written a moment ago. */
    copies->dir = open(url, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (copies->dir < 0 || io_sync_filesystem(copies->dir) < 0)
        return error_sys(err, "cannot make %s durable", url);
    return 0;
}

/* A directory's has no symlinks in it, so that two can be compared. */
static char *canonical_url(const char *url, struct error *err)
{
    char *real = *url == '/' ? realpath(url, NULL) : text_format(err, "%s", url);
    if (!real && *url == '/')
        error_sys(err, "%s", url);
    return real;
}

static int tie(struct hsm *hsm, const struct copies *copies, struct save_totals *totals,
               struct error *err)
{
    AUTO(saving) saving = saving_begin(hsm, copies, totals, err);
    if (!saving)
        return -1;
    saving_add(saving, copies->path);
    return saving_finish(saving, err);
}

int hsm_link(struct hsm *hsm, const char *path, const char *copy, struct save_totals *totals,
             struct error *err)
{
    struct entry entry;
    if (entry_stat_below(fs_root(hsm->fs), path, ENTRY_FRESH, &entry) < 0)
        return error_sys(err, "%s/%s", hsm->shown_root, path);
    if (!S_ISDIR(entry.mode) && !S_ISREG(entry.mode))
        return error_set(err, EINVAL, "%s/%s has no data to tie to a copy", hsm->shown_root, path);
    AUTO_FREE char *own = canonical_url(store_url(hsm->archive->packs), err);
    AUTO_FREE char *url = own ? canonical_url(copy, err) : NULL;
    if (!url)
        return -1;
    if (S_ISDIR(entry.mode) && path_below(url, fs_path(hsm->fs)))
        return error_set(err, EINVAL, "%s holds the tree itself", url);
    const char *name = S_ISDIR(entry.mode) ? url + strlen(url) : path_name(url);
    if (name == url)
        name = strchr(url, ':') + 1;
    AUTO_FREE char *holder = text_format(err, "%.*s", (int)(name - url), url);
    AUTO_COPIES copies = {.dir = -1, .key = name, .path = path, .is_required = true};
    if (!holder || copies_open(hsm, holder, own, &copies, err) < 0)
        return -1;
    return tie(hsm, &copies, totals, err);
}

static int open_source(struct hsm *hsm, const char *source, const char *own, struct copies *copies,
                       struct error *err)
{
    AUTO_FREE char *url = own ? canonical_url(source, err) : NULL;
    if (url && path_below(url, fs_path(hsm->fs)))
        return error_set(err, EINVAL, "%s holds the tree itself", url);
    return url ? copies_open(hsm, url, own, copies, err) : -1;
}

static int note_copy(void *index, const struct store_object *object, struct error *err)
{
    struct fs_id fid;
    const char *name = path_name(object->key);
    const char *line = strrchr(name, '_');
    if (line && (line == name || line[-1] != '_'))
        return 0;
    if (!lustre_fid_parse(line ? line + 1 : name, &fid))
        return 0;
    return db_run(
               index, "note_copy_of",
               DB_ARGS(db_text(fs_id_show(fid).text), db_text(object->key), db_int(object->mtime)),
               NULL, NULL, err) < 0
               ? -1
               : 0;
}

int hsm_link_by_fid(struct hsm *hsm, const char *path, const char *source,
                    struct save_totals *totals, struct error *err)
{
    AUTO_FREE char *own = canonical_url(store_url(hsm->archive->packs), err);
    AUTO_COPIES copies = {.dir = -1, .path = path, .is_by_fid = true};
    struct entry entry;
    if (!lustre_is(fs_root(hsm->fs)))
        return error_set(err, ENOTSUP, "%s is not on Lustre, so its files have no FIDs",
                         hsm->shown_root);
    if (entry_stat_below(fs_root(hsm->fs), path, ENTRY_FRESH, &entry) < 0)
        return error_sys(err, "%s/%s", hsm->shown_root, path);
    if (open_source(hsm, source, own, &copies, err) < 0 ||
        store_list(copies.store, "", "", note_copy, hsm->archive->index, err) < 0)
        return -1;
    return tie(hsm, &copies, totals, err);
}

int hsm_import(struct hsm *hsm, const char *path, const char *source, bool as_released,
               struct save_totals *totals, struct error *err)
{
    AUTO_FREE char *own = canonical_url(store_url(hsm->archive->packs), err);
    AUTO_COPIES copies = {.dir = -1, .key = "", .path = path, .are_released = as_released};
    if ((as_released && hollow_prepare(hsm, fs_root(hsm->fs), err) < 0) ||
        open_source(hsm, source, own, &copies, err) < 0)
        return -1;
    int64_t released = intake_fetch(hsm, &copies, path_below(store_url(copies.store), own), err);
    if (released < 0 || tie(hsm, &copies, totals, err) < 0)
        return -1;
    /* Those have their versions already, so tying has only recorded their names. */
    totals->copied += released;
    totals->updated -= MIN(released, totals->updated);
    return 0;
}
