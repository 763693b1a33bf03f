/* Decides whether a file's content is safe in the archive, so that its blocks may be freed. Safe to
 * share between threads. */
#pragma once

#include "hsm/released.h"

enum { VETTED_PACKS = 256 };

/* Set the first two and zero the rest. */
struct vetting {
    struct hsm *hsm;
    bool reads_back;

    pthread_mutex_t lock;
    /* What the store has lately said, since each question may start a program. */
    struct vetted_pack {
        struct hex128 key_hash;
        int64_t size; /* -1: it is missing */
        bool is_confirmed;
    } packs[VETTED_PACKS];
};

struct vetted {
    struct entry entry; /* all this holds only while the file has this ctime */
    int64_t node;
    struct fs_marker marker;
};

struct fs_marker vetting_marker(const struct archive *archive, const struct version *version);

/* Fails, saying why, unless it is. */
int vetting_check(struct vetting *vetting, const struct walk_item *item, struct fs_id id,
                  struct vetted *vetted, struct error *err);
/* The same for an open file on Lustre, while it has `data_version`. Fails with EILSEQ if its
 * content has changed but its ctime has not, and with EALREADY if it is released. */
int vetting_check_open(struct vetting *vetting, int fd, struct fs_id id, struct fs_marker *marker,
                       uint64_t *data_version, struct error *err);
/* The same for the copy alone. */
int vetting_check_copy(struct vetting *vetting, const struct fs_marker *marker, struct error *err);
