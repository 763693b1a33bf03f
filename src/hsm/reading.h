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
};

/* `entry` is what the name was seen to be. Fails with ENOENT if it has vanished. */
int reading_open(struct reading *reading, struct hsm *hsm, int dir, const char *name,
                 const struct entry *entry, struct error *err);
void reading_close(struct reading *reading);
#define AUTO_READING __attribute__((cleanup(reading_close))) struct reading
/* clang-format off */
#define READING_INIT {.fd = -1}
/* clang-format on */

int reading_part(const struct reading *reading, struct part part, struct checksum *checksum,
                 struct error *err);
/* Reads all of it. If `copy` is not NULL, fails with EBADMSG unless that has the same bytes. */
int reading_checksum(const struct reading *reading, struct download *copy, struct hex128 *checksum,
                     struct error *err);
/* After reading: whether it is still the version that was opened, and that has `checksum`. */
int reading_confirm(const struct reading *reading, struct hex128 checksum, struct error *err);
