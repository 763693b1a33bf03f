/* A cluster's directory, and its warden: a process that holds the directory's lock and the
 * cluster's layers, and takes the cluster down if its owner dies without having let it stay. */
#pragma once

#include "lab/backend.h"
#include "lab/layer_cache.h"

struct cluster {
    struct place place;
    const struct backend *backend;
    json_t *record; /* {backend, file, nodes: [{name, group, address, environment}]} */
    int lifeline;
};

/* The caller's private directory for clusters, for the caller to free. */
char *clusters_home(struct error *err);

/* In these, `name` is a directory if it has a slash in it. */
struct cluster *cluster_create(const char *name, const struct spec *spec, struct error *err);
/* With a NULL `name`: the one in $MILLRACE_LAB, or else the only one. */
struct cluster *cluster_open(const char *name, struct error *err);
void cluster_close(struct cluster *cluster);
DEFINE_AUTO(cluster, cluster_close)

/* Lets it outlive this process, with the layers that `cache`, which may be NULL, holds. */
int cluster_let_stay(struct cluster *cluster, const struct layer_cache *cache, struct error *err);
/* Ends all its processes and removes its directory. */
int cluster_down(struct cluster *cluster, struct error *err);

/* Appends the names of the nodes that a node's or a group's name, or "all", stands for. */
int cluster_find(const struct cluster *cluster, const char *target, struct strings *nodes,
                 struct error *err);
/* As the back end's `exec`, with the node's variables added. */
int cluster_exec(const struct cluster *cluster, const char *node, const struct command *command,
                 struct error *err);
/* Runs it with `sh -e`, and with this process's output. */
int cluster_script(const struct cluster *cluster, const char *node, const char *script,
                   struct error *err);
/* As the back end's `act`, but a restart also starts the node's roles. */
int cluster_act(const struct cluster *cluster, const char *node, enum action action,
                struct error *err);
