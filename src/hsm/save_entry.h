/* The part of saving that deals with one name. */
#pragma once

#include "hsm/packer.h"
#include "hsm/save.h"

struct saver {
    struct hsm *hsm;
    const struct copies *copies;
    struct save_totals *totals;
    struct packer *packer;
    const struct save_proxy *proxy; /* may be NULL */
    struct version_ids ids;
};

struct sighting {
    int dir;
    const char *name;
    int64_t parent; /* the node of `dir` */
    struct entry entry;
    struct fs_id id;
    const struct delivery *delivery; /* may be NULL */
};

bool saver_only_looks(const struct saver *saver);
/* Tells the proxy. */
int saver_want(const struct saver *saver, const struct sighting *seen, const char *hint,
               struct error *err);

/* For packer_create(), with the saver as its context. */
row_visitor save_stored;

/* Sets *node for a directory. Fails with ENOENT if the name has vanished, and with EAGAIN if it is
 * no longer what was seen. */
int save_entry(struct saver *saver, const struct sighting *seen, int64_t *node, struct error *err);
