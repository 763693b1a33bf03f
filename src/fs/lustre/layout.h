/* Where a file's data is on Lustre. Nothing here restores a file. */
#pragma once

#include "fs/lustre/layout_targets.h"

#define LAYOUT_END UINT64_MAX

/* A range of the file in one of its mirrors. A plain layout has one. */
struct component {
    uint64_t start, end;
    uint32_t mirror;
    uint32_t id;
    uint32_t stripe_size;
    int stripe_count; /* as lfs takes it: where it has no objects, 0 is the default and -1 all */
    char pool[16];
    bool is_on_mdt;
    bool is_extension; /* room that the one before it may grow into */
    bool is_stale;     /* and not marked to stay so */
    const uint32_t *osts;
    size_t ost_count; /* 0 until data is written there, and once the file is released */
};

/* Zeroed, it is that of an entry with no data. The mirror that stands for read-only PCC is left
 * out. */
struct striping {
    struct component *components;
    size_t count;
    int mirrors;
    bool is_released;
    uint32_t *storage;
};

void striping_free(struct striping *layout);
#define AUTO_STRIPING __attribute__((cleanup(striping_free))) struct striping

/* Of an open regular file. Examine it first: that makes this client fetch a layout that another
 * has changed. */
int striping_read(int fd, struct striping *layout, struct error *err);
/* From the value of the attribute lustre.lov. */
int striping_parse(const char *bytes, size_t length, struct striping *layout, struct error *err);

/* The last component of the first mirror that has objects, or else its first. NULL if none. */
const struct component *striping_last_used(const struct striping *layout);
/* About how much of a file of this size is on those OSTs, from 0 to 1. */
double striping_share_on(const struct striping *layout, uint64_t size, const struct osts *osts);
