/* A Lustre file system's MDTs, OSTs and pools, and how much they hold. Safe to
 * share between threads. */
#pragma once

#include "base/buffer.h"
#include "fs/lustre/files.h"

enum { LUSTRE_MOST_TARGETS = 65536 };

/* A set of OSTs. Zeroed, it is empty. */
struct osts {
    unsigned char bits[LUSTRE_MOST_TARGETS / 8];
};

void osts_add(struct osts *osts, uint32_t index);
bool osts_have(const struct osts *osts, uint32_t index);
/* Adds those of a list such as "1,4-6,0x1f". */
int osts_parse(const char *text, struct osts *osts, struct error *err);

/* As df(1) has it: what is kept back for root is neither. */
struct lustre_fill {
    int64_t used;
    int64_t available;
};

struct lustre_target {
    uint32_t index;
    bool takes_objects;
    struct lustre_fill bytes, files;
};

/* These append a struct lustre_target for each that is active. `fd` is a directory that is open to
 * read. */
int lustre_mdts(int fd, struct buffer *targets, struct error *err);
int lustre_osts(int fd, struct buffer *targets, struct error *err);

/* Their names, without the file system's. */
int lustre_pools(const struct lustre *lustre, struct strings *pools, struct error *err);
/* Adds its OSTs. Fails with EINVAL if there is no such pool. */
int lustre_pool_members(const struct lustre *lustre, const char *pool, struct osts *osts,
                        struct error *err);
