/* A directory on the shared file system, as one user may read it. */
#pragma once

#include "base/actor.h"
#include "move/entry.h"

struct source {
    struct actor *actor;
    int root;              /* -1 where a gateway has listed it, and vouches for the user's rights */
    bool lists_attributes; /* see struct survey */
};

/* Opens an absolute path that has no symlinks in it, with O_PATH, as the user. */
int source_locate(struct actor *actor, const char *path, struct error *err);
/* The same for a path below `source`. */
int source_locate_below(const struct source *source, const char *path, struct error *err);

struct source_file {
    int fd; /* for a regular file, open for reading */
    struct entry entry;
    struct buffer xattrs;
};

/* clang-format off */
#define SOURCE_FILE_INIT {.fd = -1}
/* clang-format on */
void source_file_free(struct source_file *file);
#define AUTO_SOURCE_FILE __attribute__((cleanup(source_file_free))) struct source_file

/* Opens the regular file or directory that `listed` describes. `file->entry` is what is there now,
 * with the path of `listed`. Fails with EAGAIN if that is of another type. */
int source_open(const struct source *source, const struct entry *listed, struct source_file *file,
                struct error *err);

/* Returns 1 if the source's own check lets the user read the file, 0 if it does not. Fails with
 * EAGAIN if the file there is no longer the listed version. */
int source_may_read(const struct source *source, const struct entry *listed, struct error *err);

/* What the file server says of the directory `root` now. Fails unless the user may list it. */
int source_stat_root(struct actor *actor, int root, struct entry *entry, struct error *err);

bool source_denied(const struct error *err);

extern const struct actor_op source_op_locate;
extern const struct actor_op source_op_open;
extern const struct actor_op source_op_check;
extern const struct actor_op source_op_stat;
