/* What a lab file describes, checked and with its defaults. docs/lab.md gives the format.
 * The spec owns everything that it points to. Paths are absolute, and what is absent is NULL. */
#pragma once

#include "lab/item.h"

/* A NULL-terminated list of texts. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum base_kind { BASE_DEBIAN, BASE_ROOT, BASE_IMAGE, BASE_HOST };

struct base {
    enum base_kind kind;
    const char *path;    /* of BASE_ROOT and BASE_IMAGE */
    const char *device;  /* in an image, the one with the root file system */
    const char *release; /* of Debian; kernel and source packages come from it too */
    const char *mirror;
    bool unpack_only; /* no maintainer scripts are run */
};

struct kernel {
    const char *package; /* or else the next two */
    const char *image;
    const char *modules;
    const char *arguments;
};

enum software_kind { SOFTWARE_FILES, SOFTWARE_TREE, SOFTWARE_GIT, SOFTWARE_SOURCE };

struct software {
    enum software_kind kind;
    int line;
    const char *name;
    const char *origin;     /* the tree, the repository or the source package */
    const char *version;    /* a commit, tag or branch, or the package's version */
    const char *into;       /* where in the node a tree goes */
    const char *build;      /* commands, or NULL for configure, make and make install */
    const char *configure;  /* its arguments */
    bool needs_headers;     /* the kernel's */
    struct strings files;   /* .deb or .rpm */
    struct strings patches; /* files */
    struct strings groups;  /* that get it; all if there are none */
};

/* A role as one group uses it. */
struct part {
    const char *role;
    const char *script;
    struct strings settings; /* KEY=VALUE, for every setting that the role has */
};

struct group {
    const char *name;
    int line;
    int cpus;
    int64_t memory;
    int64_t *disks; /* sizes */
    size_t disk_count;
    struct part *parts;
    size_t part_count;
    const char *setup; /* commands, run once */
    const char *boot;  /* commands, run after the set-up and after each restart */
};

struct node {
    const char *name;
    const char *address; /* IPv4; all nodes are in one /24 */
    const struct group *group;
    int index; /* in its group, from 1 */
};

enum action { ACTION_RUN, ACTION_KILL, ACTION_RESTART, ACTION_CUT, ACTION_JOIN };
extern const char *const step_action_names[];

struct step {
    const char *name;
    enum action action;
    const char *target; /* a node, a group, "all", or for ACTION_RUN also "host" */
    const char *script;
    int64_t timeout_ms;
};

struct spec {
    const char *file; /* as the user named it */
    const char *path;
    const char *dir;
    const char *name;
    const char *backend;
    struct buffer text;
    struct base base;
    struct kernel kernel;
    struct strings packages; /* the distribution's, with those that the roles need */
    struct strings shared;   /* what nodes in namespaces share */
    struct software *software;
    size_t software_count;
    struct group *groups;
    size_t group_count;
    struct node *nodes;
    size_t node_count;
    struct step *steps;
    size_t step_count;
    int64_t timeout_ms;       /* for each script */
    int64_t hang_ms;          /* a node that is silent for so long has hung */
    struct strings inputs;    /* the scripts and roles that were read from other files */
    struct strings variables; /* NAME=VALUE, for those that were expanded */
    struct item *document;    /* in the lab's own format */
    struct strings owned;
};

/* Reads a lab file or a TASSI inventory. */
struct spec *spec_read(const char *file, const struct reporter *notices, struct error *err);
void spec_free(struct spec *spec);
DEFINE_AUTO(spec, spec_free)

/* Whether `target`, as a step has it, takes in the node. */
bool node_is_in(const struct node *node, const char *target);
bool node_gets(const struct node *node, const struct software *software);
