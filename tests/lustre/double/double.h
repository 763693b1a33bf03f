/* A double of Lustre for tests, with two client mounts. Names and attributes pass through to a
 * directory, and the rest is in memory. One thread does everything, and no node is ever freed.
 * Functions return 0 or an errno. ../double.bats holds it to the real thing. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "call.h"
#include "fs/lustre/hsm.h"

enum { MOUNTS = 2 };

/* The one that the request in hand came through. */
extern int this_mount;

struct striping {
    uint32_t size;
    uint16_t count; /* 0 until a file has objects, or a directory a default */
    uint16_t first;
};

/* In one mount's persistent client cache. */
struct attachment {
    int kind, copy;
    bool is_dormant; /* detached, but current, so that the next open attaches it again */
};

struct link {
    struct link *next;
    struct node *parent;
    char name[];
};

struct node {
    uint64_t ino;
    int fd;   /* O_PATH, of its entry in the directory */
    int data; /* -1 unless it is a regular file */
    struct link *links;
    int mdt, next_mdt, opens, writers[MOUNTS];
    uint32_t flags, archive_id;
    uint64_t version, archived_version;
    struct striping striping;
    struct attachment attached[MOUNTS];
};

struct caller {
    const struct fuse_ctx *who;
    struct node *node;
};

/* Each part has a table of these, which ends with an empty one. */
struct handler {
    const char *name;
    int (*run)(const struct caller *caller, struct call *call);
};

/* nodes.c */
struct node *node_find(uint64_t ino);
struct node *node_at(int dir, const char *name);
void node_link(struct node *node, struct node *parent, const char *name);
void node_unlink(struct node *node, const struct node *parent, const char *name);
void node_stat(const struct node *node, struct stat *about);
void node_changed(struct node *node);
void node_swap_data(struct node *one, struct node *other);
uint64_t node_version(const struct node *node);
extern const struct handler node_handlers[];

/* names.c and data.c */
struct node *node_of(fuse_ino_t id);
void names_start(struct fuse_lowlevel_ops *ops, const char *dir);
void data_start(struct fuse_lowlevel_ops *ops);
void data_open(struct node *node, struct fuse_file_info *file);
/* Lets those go on who waited for the file's restore, however that ended. */
void data_wake(const struct node *node);

/* hsm.c */
int hsm_restore(struct node *node);
int hsm_drop_data(struct node *node, off_t size);
void hsm_dirty(struct node *node);
void hsm_dispatch(void);
extern const struct handler hsm_handlers[];

/* changelog.c */
void changelog_add(enum record_type type, unsigned flags, const struct node *node,
                   const struct node *parent, const char *name);
void changelog_add_source(const struct node *node, const struct node *parent, const char *name);
extern const struct handler changelog_handlers[];

/* layout.c */
void layout_give(struct node *node);
int layout_set(struct node *node, const char *value, size_t size);
ssize_t layout_get(const struct node *node, char *value);

/* pcc.c */
/* Where this mount reads and writes the file. */
int pcc_data(const struct node *node);
void pcc_opened(struct node *node);
void pcc_invalidate(struct node *node);
extern const struct handler pcc_handlers[];
