#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "fs/lustre/files.h"
#include "fs/release.h"
#include "hsm/commit.h"
#include "hsm/member.h"
#include "queue/haul.h"

/* What a file's records can come to: a byte may be written as three, and an extent as 42. */
enum { RECORD_BYTES = 600, EXTENT_BYTES = 42, FRAME_BYTES = 10 };
enum { REPORT_BYTES = LIMIT_REQUEST_BYTES - (2 << 20) };

struct packing {
    struct hsm *hsm;
    struct requests *batch;
    struct packer *packer;
    struct version_ids ids;
    _Atomic size_t reported;
};

/* One file. The node's id is the number of its request. */
struct load {
    struct packing *packing;
    struct reading reading;
    struct node node;
    struct buffer xattrs;
    struct hex128 checksum; /* "" until it is needed */
    bool is_known;          /* the node has a hinted version */
    bool must_mend;
};

static void load_free(struct load *load)
{
    reading_close(&load->reading);
    buffer_free(&load->xattrs);
}

/* `note` is the node, and then its outcome. */
static int record_node(void *context, const struct db_value *note, struct error *err)
{
    const struct packing *packing = context;
    if (commit_add(packing->hsm->archive, RECORD_NODE, note, err) < 0)
        return -1;
    packing->batch->items[note[0].number]->outcome = (enum outcome)note[NODE_COLUMNS].number;
    return 0;
}

static int changed(struct error *err)
{
    return error_set(err, EAGAIN, "it has just changed");
}

static int open_file(struct load *load, const struct file_request *request, struct error *err)
{
    struct hsm *hsm = load->packing->hsm;
    struct entry entry = {.path = request->path, .target = ""};
    const char *name = path_name(request->path);
    struct fs_file file;
    AUTO_FD int dir = dir_open_parent(fs_root(hsm->fs), request->path);
    if (dir < 0 || fs_examine(hsm->fs, dir, name, &file) < 0)
        return dir_is_absent(errno) ? error_set(err, ENOENT, "it has gone")
                                    : error_sys(err, "cannot examine it");
    entry_from_statx(&file.status, &entry);
    if (!S_ISREG(entry.mode) || strcmp(fs_id_show(file.id).text, request->file) != 0)
        return changed(err);
    if (reading_open(&load->reading, hsm, dir, name, &entry, err) < 0)
        return -1;
    /* With no gate in the way, a file that was released since it was queued reads as zeros. */
    if (!fs_lustre(hsm->fs) && geteuid() == 0 && fs_is_released(load->reading.fd, "") != 0)
        return changed(err);
    if (reading_describe(&load->reading, &load->xattrs, err) < 0)
        return -1;
    load->node.file = fs_id_show(file.id);
    load->node.entry = load->reading.entry;
    load->node.ctime = entry_time_ns(load->reading.entry.ctime);
    load->node.xattrs = load->xattrs;
    return 0;
}

static int compare_with_hint(void *context, enum record_type type, const struct db_value *columns,
                             struct error *err)
{
    struct load *load = context;
    if (type != RECORD_VERSION || load->is_known ||
        version_from(columns).size != load->reading.layout.size)
        return 0;
    struct version version = version_from(columns);
    if (!*load->checksum.text && reading_checksum(&load->reading, NULL, &load->checksum, err) < 0)
        return -1;
    if (strcmp(version.checksum.text, load->checksum.text) == 0) {
        load->is_known = true;
        load->must_mend = version.is_damaged;
        load->node.version = version.id;
    }
    return 0;
}

/* Returns 0 if it must wait for the next lease. */
static int reserve_records(struct load *load, struct error *err)
{
    const struct layout *layout = &load->reading.layout;
    size_t bytes = RECORD_BYTES + 3 * load->xattrs.length + EXTENT_BYTES * layout->count +
                   FRAME_BYTES * layout_count_parts(layout, PART_BYTES);
    if (bytes > REPORT_BYTES)
        return error_set(err, E2BIG,
                         "its record is too large for a mover; archive it with --direct");
    if (atomic_fetch_add(&load->packing->reported, bytes) + bytes <= REPORT_BYTES)
        return 1;
    load->packing->reported -= bytes;
    return 0;
}

static int pack_file(struct load *load, const struct file_request *request, struct error *err)
{
    struct packing *packing = load->packing;
    AUTO_FREE char *hint = strdup(request->hint);
    int fits = !hint                               ? error_memory(err)
               : open_file(load, request, err) < 0 ? -1
                                                   : reserve_records(load, err);
    if (fits <= 0 || record_parse_all(hint, compare_with_hint, load, err) < 0)
        return fits == 0 ? 0 : -1;
    if (!load->is_known)
        load->node.version = version_ids_next(&packing->ids);
    struct db_value note[NODE_COLUMNS + 2] = {0};
    node_to(&load->node, note);
    note[NODE_COLUMNS] = db_int(load->reading.has_writer ? OUTCOME_MOVED_OPEN : OUTCOME_MOVED);
    /* A damaged version keeps its id, so all that refers to it is mended too. */
    struct version version = {.id = load->node.version, .checksum = load->checksum};
    if (!load->is_known || load->must_mend)
        return member_store(packing->packer, &load->reading, version, note, err);
    if (reading_confirm(&load->reading, load->checksum, err) < 0)
        return -1;
    HOLD(&packing->hsm->archive->lock);
    return record_node(packing, note, err);
}

static void pack_one(void *context, size_t number)
{
    struct packing *packing = context;
    struct file_request *request = packing->batch->items[number];
    __attribute__((cleanup(load_free))) struct load load = {packing, READING_INIT,
                                                            .node.id = (int64_t)number};
    struct error err;
    if (request->outcome != OUTCOME_NONE || packing->hsm->mover.cancelled ||
        packer_has_failed(packing->packer) || pack_file(&load, request, &err) == 0 ||
        packing->hsm->mover.cancelled || packer_has_failed(packing->packer))
        return;
    if (err.code == ENOENT || err.code == EAGAIN)
        request->outcome = OUTCOME_AGAIN;
    else
        file_request_fail(request, &err);
}

int haul_archive(struct hsm *hsm, struct requests *batch, struct error *err)
{
    struct packing packing = {hsm, batch, .ids = version_ids_begin()};
    AUTO(packer) packer = packing.packer = packer_create(hsm->archive, record_node, &packing, err);
    if (!packer)
        return -1;
    pool_for(batch->count, mover_threads(&hsm->mover, fs_root(hsm->fs), fs_root(hsm->fs)), pack_one,
             &packing);
    return hsm->mover.cancelled ? 0 : packer_flush(packer, err);
}
