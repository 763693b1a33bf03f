/* What runs the nodes. A cluster outlives the process that started it, so a back end keeps all
 * that it must remember in the cluster's directory, and every call but `up` may come from another
 * process, several at once. The core runs roles, set-up and tests, all through `exec`. */
#pragma once

#include "lab/spec.h"

/* A cluster's directory. The core has the names cluster.json, warden and *.boot in it. What a
 * back end writes to NODE.console is kept with the results, and shown when that node fails. */
struct place {
    const char *path;
    int dir;
};

/* The layers that were built for a spec. They stay as they are until the cluster is down. */
struct image {
    const char *root;         /* the base as a directory, unless `boots`; "/" for BASE_HOST */
    const char *disk;         /* the base as a disk, if `boots` */
    const char *disk_format;  /* raw or qcow2 */
    const char *kernel;       /* if `boots`, a directory with vmlinuz, initrd and modules.img */
    const char *const *trees; /* for each of spec->software, what the core unpacks in nodes */
    const char *accelerator;  /* if `boots`: kvm or tcg */
    const char *resume_from;  /* a snapshot, or NULL */
    const char *save_into;    /* where `save` will leave one, or NULL */
};

struct command {
    const char *const *argv;        /* argv[0] is looked for in the node's PATH */
    const char *const *environment; /* NAME=VALUE, to add to the back end's own */
    int fds[3];                     /* -1 is /dev/null */
    bool wants_terminal;            /* fds[0] is one, and a person is at it */
};

struct backend {
    const char *name;
    /* Whether nodes have a kernel of their own. */
    bool boots;

    /* Starts all nodes, each with its name, its address, and the others' in /etc/hosts, and returns
     * when they take commands. What it leaves running must have a session of its own and none of
     * the caller's descriptors. `down` is called after a failure too. */
    int (*up)(const struct place *place, const struct spec *spec, const struct image *image,
              struct error *err);
    /* Ends every process, and waits for that. There may be none. The core removes the directory. */
    int (*down)(const struct place *place, struct error *err);
    /* Runs a command as root in /, and returns its status as a shell would, as soon as it ends;
     * daemons that it started live on. The command ends if the caller is killed. */
    int (*exec)(const struct place *place, const char *node, const struct command *command,
                struct error *err);
    /* Any action but ACTION_RUN. A kill is a power cut, and disks keep their data. A restart kills
     * the node if it runs, and returns when it takes commands. A cut drops its packets. */
    int (*act)(const struct place *place, const char *node, enum action action, struct error *err);
    /* Fails, saying what happened, if the node has crashed or hung. It is called many times a
     * second. May be NULL. */
    int (*check)(const struct place *place, const char *node, struct error *err);
    /* Stops the cluster, and leaves it in image->save_into. May be NULL. */
    int (*save)(const struct place *place, const struct spec *spec, const struct image *image,
                struct error *err);
};

extern const struct backend qemu_backend;
extern const struct backend namespace_backend;

const struct backend *backend_find(const char *name, struct error *err);

/* What all back ends give a node alike: the path of its disk `index`, from 0, and /etc/hosts. */
char *backend_disk_path(size_t index, struct error *err);
void backend_add_hosts(struct buffer *out, const struct spec *spec);
