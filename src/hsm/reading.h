/* A live regular file, read as one whole version or not at all. Calls fail with EAGAIN if it
 * changes meanwhile. */
#pragma once

#include "hsm/hsm.h"
#include "hsm/layout.h"

struct reading {
    struct hsm *hsm;
    int fd;
    struct entry entry;
    struct layout layout;
    /* Somebody has it open for writing, and stores through a mapping need not move its ctime. */
    bool has_writer;
    uint64_t data_version; /* Lustre's, or 0 */
};

/* `entry` is what the name was seen to be. Fails with ENOENT if it has vanished. */
int reading_open(struct reading *reading, struct hsm *hsm, int dir, const char *name,
                 const struct entry *entry, struct error *err);
/* The same for a file that is open in any way. */
int reading_reopen(struct reading *reading, struct hsm *hsm, int fd, struct error *err);
void reading_close(struct reading *reading);
#define AUTO_READING __attribute__((cleanup(reading_close))) struct reading
/* clang-format off */
#define READING_INIT {.fd = -1}
/* clang-format on */

/* Appends its attributes, and with them its data version, for its record. */
int reading_describe(const struct reading *reading, struct buffer *xattrs, struct error *err);
/* Whether these show, with nothing read, that a file has the content of that record. Clients set a
 * file's times on Lustre, each by its own clock, so there the data version is the better proof. It
 * is no proof alone: a restore or a migration starts it anew, from the counters of other targets.
 */
bool reading_proves(uint64_t data_version, const struct entry *entry, const struct node *node);

int reading_part(const struct reading *reading, struct part part, struct checksum *checksum,
                 struct error *err);
/* Reads all of it. If `copy` is not NULL, fails with EBADMSG unless that has the same bytes. */
int reading_checksum(const struct reading *reading, struct download *copy, struct hex128 *checksum,
                     struct error *err);
/* After reading: whether it is still the version that was opened, and that has `checksum`. */
int reading_confirm(const struct reading *reading, struct hex128 checksum, struct error *err);
