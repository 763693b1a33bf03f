/* One path that a job asks to have staged. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum stage_mode {
    STAGE_RO,  /* a local copy that refuses writes */
    STAGE_RW,  /* a local copy whose changes are written back */
    STAGE_OUT, /* the shared files, with local changes laid over them and written back */
};

/* clang-format off */
#define STAGE_MODE_NAMES {"ro", "rw", "out", NULL}
/* clang-format on */

#define STAGE_RW_ON_SEVERAL_NODES                                                               \
    "with --mode=rw the job's nodes would not see each other's writes; use --mode=out if each " \
    "writes its own files"

struct request {
    char *path; /* may hold '*' */
    enum stage_mode mode;
    bool create;           /* make the directory if it is missing */
    bool recursive;        /* '*' also matches '/', and matched directories are taken whole */
    bool strict;           /* fail the job rather than use the shared file system */
    bool assume_unchanged; /* use a cached copy without listing the source again */
    bool archive;          /* have the manager archive it once it is written back */
    int64_t sync_every_ms;
};
