/* Writes packs, and records each one's versions once it is durable. Safe to share between threads.
 * A failure of the store or the index is final: every later call fails with it. */
#pragma once

#include "hsm/archive.h"

struct packer;

/* `stored` may be NULL. It gets each version's note, after its record and under `archive->lock`. */
struct packer *packer_create(struct archive *archive, row_visitor *stored, void *context,
                             struct error *err);
/* Abandons what was not flushed. */
void packer_destroy(struct packer *packer);
DEFINE_AUTO(packer, packer_destroy)

/* Adds a whole member to a pack that it shares. The version's offsets count from the member's
 * start, and its key is filled in here. `note` may be NULL. */
int packer_add(struct packer *packer, const char *member, const struct version *version,
               const struct db_value *note, struct error *err);
int packer_flush(struct packer *packer, struct error *err);
bool packer_has_failed(const struct packer *packer);

/* A pack for one large member, which one thread writes from start to end. */
struct pack;

struct pack *pack_begin(struct packer *packer, enum codec codec, int64_t most_bytes,
                        struct error *err);
int pack_write(struct pack *pack, const void *bytes, size_t length, struct error *err);
int pack_finish(struct pack *pack, const struct version *version, const struct db_value *note,
                struct error *err);
void pack_close(struct pack *pack);
DEFINE_AUTO(pack, pack_close)

/* Whether this is a name that a pack could have. Nothing else is ever deleted from a store. */
bool packer_is_key(const char *key);

/* Appends the bytes as they are, or as one zstd frame. No bytes make no frame. */
void packer_encode(enum codec codec, const void *bytes, size_t length, struct buffer *out);
