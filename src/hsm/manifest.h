/* One manifest, as an object. docs/archive-format.md specifies it. */
#pragma once

#include "hsm/record.h"
#include "store/store.h"

struct manifest {
    struct hex128 archive;
    int64_t number;
    int64_t base; /* the manifests from this number on describe the whole archive */
    int64_t time;
    struct hex128 previous; /* the seal of the manifest before it */
    struct hex128 seal;     /* the checksum of all that precedes its last line */
    struct buffer records;  /* filled by manifest_get() */
};

void manifest_free(struct manifest *manifest);
#define AUTO_MANIFEST __attribute__((cleanup(manifest_free))) struct manifest

#define MANIFEST_FOLDER "manifests"
#define MANIFEST_NO_SEAL "00000000000000000000000000000000"

struct manifest_key {
    char text[64];
};

struct manifest_key manifest_key(int64_t number);
/* Returns 0 if that is not a manifest's key. */
int64_t manifest_number(const char *key);

/* `text` has the records, and gets the first and last lines around them, which spares a copy of
 * megabytes. Sets the seal. Fails with EEXIST if that number is taken. */
int manifest_put(struct store *store, struct manifest *manifest, struct buffer *text,
                 struct error *err);
/* Reads the one that `archive` and `number` name. Fails with EBADMSG if it is damaged or missing,
 * and with EPROTO if its format is newer. */
int manifest_get(struct store *store, struct manifest *manifest, struct error *err);

/* Refuses a format that this release does not know. */
int manifest_check_format(const char *digits, struct error *err);
