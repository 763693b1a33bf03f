/* The files of an archive in lhsmtool_posix's layout. `root` is a descriptor of its directory.
 *
 * A copy is named after its FID. FID.lov has its striping. Its checksum is in an attribute, which
 * goes wherever lhsmtool_posix moves the copy and vanishes when that replaces it, or in FID.sum
 * where the file system has no attributes. */
#pragma once

#include "fs/lustre/files.h"
#include "hsm/record.h"
#include "move/entry.h"

/* Below the root. */
struct plain_path {
    char text[128];
};

struct plain_path plain_path_of(struct fs_id fid, int format, const char *suffix);

int plain_open_root(const char *path, struct error *err);

/* Returns the format that has a copy for `fid`: `preferred` if it can, and if that is 0 the one
 * that was written last. Fails with ENOENT if neither has. */
int plain_find(int root, struct fs_id fid, int preferred, struct error *err);

struct plain_copy {
    int fd;
    struct entry entry;
    struct buffer layout;
    struct hex128 checksum; /* "" if it has none */
};

void plain_copy_close(struct plain_copy *copy);
#define AUTO_PLAIN_COPY(name) \
    __attribute__((cleanup(plain_copy_close))) struct plain_copy name = {.fd = -1}

int plain_copy_open(int root, struct fs_id fid, int preferred, struct plain_copy *copy,
                    struct error *err);

/* A new copy, which replaces the old one only when it is whole and durable. */
struct plain_draft {
    int root;
    struct fs_id fid;
    int format;
    int fd; /* to be filled */
};

void plain_draft_close(struct plain_draft *draft);
#define AUTO_PLAIN_DRAFT(name) \
    __attribute__((cleanup(plain_draft_close))) struct plain_draft name = {.fd = -1}

int plain_draft_open(int root, struct fs_id fid, int format, struct plain_draft *draft,
                     struct error *err);

struct plain_description {
    struct hex128 checksum;
    const struct buffer *layout; /* may be empty */
    const struct entry *entry;
    const struct buffer *xattrs;
    unsigned parts; /* of those two, from enum attrs_part */
};

int plain_draft_publish(struct plain_draft *draft, const struct plain_description *description,
                        struct error *err);

/* Removes the copy in that format, durably. Returns 1 if there was one. */
int plain_remove(int root, struct fs_id fid, int format, struct error *err);

/* Makes the directories that `path` is in. */
int plain_make_room(int root, const struct plain_path *path, struct error *err);
/* Makes its name, and theirs, durable. */
int plain_sync_name(int root, const struct plain_path *path, struct error *err);

/* Makes shadow/PATH a symlink to the copy. */
int plain_shadow(int root, struct fs_id fid, int format, const char *path, struct error *err);

/* What follows a FID in the names of the files beside its copy. It ends with NULL. */
extern const char *const plain_sidecars[];
