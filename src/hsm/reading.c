#include "hsm/reading.h"

#include <endian.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/path.h"
#include "fs/lustre/files.h"
#include "move/attrs.h"

#define DATA_VERSION "trusted.millrace.data_version"

static int changed(struct error *err)
{
    return error_set(err, EAGAIN, "it kept changing while it was being read");
}

/* A read lease is refused while there is a writer. Network file systems refuse it at will. */
static bool has_writer(int fd)
{
    /* An open in the moment that the lease is held sends a signal; this one is ignored. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0)
        return false;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        return false;
    }
    if (errno != EAGAIN)
        return false;
    int64_t type = dir_filesystem_type(fd);
    return type < 0 || dir_type_is_local(type);
}

static int get_data_version(const struct reading *reading, uint64_t *version, struct error *err)
{
    *version = 0;
    return fs_lustre(reading->hsm->fs) ? lustre_data_version(reading->fd, version, err) : 0;
}

static int begin(struct reading *reading, struct error *err)
{
    /* Archiving is no use of the file. Only its owner and root may say so. */
    fcntl(reading->fd, F_SETFL, O_NOATIME);
    entry_settle(&reading->entry);
    mover_forget_pages(reading->fd, &reading->entry);
    reading->has_writer = has_writer(reading->fd);
    if (get_data_version(reading, &reading->data_version, err) < 0)
        return -1;
    return layout_find(reading->fd, &reading->entry, &reading->layout, err);
}

int reading_open(struct reading *reading, struct hsm *hsm, int dir, const char *name,
                 const struct entry *entry, struct error *err)
{
    *reading = (struct reading){.hsm = hsm, .entry = *entry};
    if ((reading->fd = mover_open(dir, name, &reading->entry, err)) < 0)
        return -1;
    return reading->entry.ino == entry->ino ? begin(reading, err) : changed(err);
}

int reading_reopen(struct reading *reading, struct hsm *hsm, int fd, struct error *err)
{
    *reading =
        (struct reading){hsm, open(path_of_fd(fd).text, O_RDONLY | O_CLOEXEC), .entry = ENTRY_NONE};
    if (reading->fd < 0 || entry_stat(reading->fd, "", ENTRY_FRESH, &reading->entry) < 0)
        return error_sys(err, "cannot open it");
    return begin(reading, err);
}

int reading_describe(const struct reading *reading, struct buffer *xattrs, struct error *err)
{
    uint64_t stored = htobe64(reading->data_version);
    if (attrs_read(reading->fd, attrs_own_scope(), xattrs, err) < 0)
        return -1;
    if (reading->data_version != 0)
        attrs_add(xattrs, DATA_VERSION, &stored, sizeof(stored));
    return buffer_check(xattrs, err);
}

bool reading_proves(uint64_t data_version, const struct entry *entry, const struct node *node)
{
    uint64_t stored;
    return data_version != 0 && entry_looks_same(entry, &node->entry) &&
           attrs_find(&node->xattrs, DATA_VERSION, &stored, sizeof(stored)) &&
           be64toh(stored) == data_version;
}

void reading_close(struct reading *reading)
{
    close_fd(&reading->fd);
    layout_free(&reading->layout);
}

int reading_part(const struct reading *reading, struct part part, struct checksum *checksum,
                 struct error *err)
{
    if (mover_pace(&reading->hsm->mover, part.length, err) < 0)
        return -1;
    return layout_read(&reading->layout, reading->fd, part, checksum, err);
}

struct summing {
    const struct reading *reading;
    struct download *copy;
    int64_t part_bytes;
    struct checksum checksum;
    struct first_error failure;
};

static int sum_part(struct summing *summing, size_t number, struct error *err)
{
    struct part part = layout_part(&summing->reading->layout, summing->part_bytes, number);
    size_t room = part.length * (summing->copy ? 2 : 1);
    AUTO_LOAN loan = budget_borrow(&summing->reading->hsm->budget, room);
    AUTO_FREE char *bytes = part.bytes = malloc(room);
    if (!bytes)
        return error_memory(err);
    if (reading_part(summing->reading, part, &summing->checksum, err) < 0 ||
        (summing->copy &&
         download_read(summing->copy, bytes + part.length, part.length, part.at, err) < 0))
        return -1;
    if (summing->copy && memcmp(bytes, bytes + part.length, part.length) != 0)
        return error_set(err, EBADMSG, "their contents differ");
    return 0;
}

static void run_part(void *context, size_t number)
{
    struct summing *summing = context;
    struct error err;
    if (!summing->failure.claimed && sum_part(summing, number, &err) < 0)
        first_error_keep(&summing->failure, &err);
}

int reading_checksum(const struct reading *reading, struct download *copy, struct hex128 *checksum,
                     struct error *err)
{
    /* The copy may have data where the file has holes. */
    struct extent all = {.length = reading->layout.size};
    struct reading whole = *reading;
    if (copy)
        whole.layout = (struct layout){all.length, all.length, .count = 1, .extents = &all};
    struct summing summing = {&whole, copy, .part_bytes = copy ? PART_BYTES : 1 << 20};
    size_t parts = layout_count_parts(&whole.layout, summing.part_bytes);
    pool_for(parts,
             parts > 8 || (copy && parts > 1) ? hsm_part_threads(reading->hsm, reading->fd) : 1,
             run_part, &summing);
    *checksum = checksum_finish(&summing.checksum, all.length);
    return first_error_get(&summing.failure, err);
}

int reading_confirm(const struct reading *reading, struct hex128 checksum, struct error *err)
{
    struct entry after = reading->entry;
    struct hex128 again = checksum;
    uint64_t data_version;
    if (reading->has_writer && reading_checksum(reading, NULL, &again, err) < 0)
        return -1;
    if (entry_stat(reading->fd, "", ENTRY_FRESH, &after) < 0)
        return errno == ESTALE || errno == ENOENT ? changed(err)
                                                  : error_sys(err, "cannot check it");
    if (get_data_version(reading, &data_version, err) < 0)
        return -1;
    return entry_same_version(&reading->entry, &after) && data_version == reading->data_version &&
                   strcmp(again.text, checksum.text) == 0
               ? 0
               : changed(err);
}
