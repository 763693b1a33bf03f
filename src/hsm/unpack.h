/* Reads one version out of its object, in parallel parts, trusting nothing in its record. */
#pragma once

#include "hsm/hsm.h"

/* Where its bytes come from. */
struct stretch {
    struct hsm *hsm;
    struct download *download;
    int64_t start;
    char *bytes;                 /* if not NULL, the object from `start` to past the member's end */
    const struct error *failure; /* if not NULL, why nothing can be read */
    bool has_loan;               /* this thread holds one */
};

struct fetched {
    struct version version;
    const struct db_value *rest; /* the query's other columns */
    const struct stretch *stretch;
};

/* Writes the content to the empty file `fd`, or nowhere if that is -1. It is the file's only if
 * this succeeds: the checksum is checked last. */
int fetched_write(const struct fetched *fetched, int fd, struct error *err);
/* Checks the header and padding, which tar needs and a restore does not. */
int fetched_check_wrapping(const struct fetched *fetched, struct error *err);
/* Appends all of a small member, as it is stored. */
int fetched_member(const struct fetched *fetched, struct buffer *out, struct error *err);

/* Whether a failure to read says that the copy is missing or wrong. */
bool fetch_is_damage(const struct error *err);
/* Whether it would befall every other file too. */
bool fetch_is_fatal(const struct error *err);

/* Reads a plain object of this size in the same way, and gives its checksum. */
int fetch_plain(struct hsm *hsm, struct store *store, const struct store_object *object, int fd,
                struct hex128 *checksum, struct error *err);
