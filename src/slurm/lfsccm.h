/* lfsccm.conf, whose lines "NodeName=X rwid=N roid=N" name the nodes that have a cache. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

struct lfsccm_node {
    char *name;
    int64_t rwid; /* Lustre's ids for the node's caches; 0 where there is none */
    int64_t roid;
    int line;
};

struct lfsccm {
    char *file;                /* NULL if the site has none */
    struct lfsccm_node *nodes; /* sorted by name */
    size_t count;
};

void lfsccm_free(struct lfsccm *lfsccm);
#define AUTO_LFSCCM __attribute__((cleanup(lfsccm_free))) struct lfsccm

int lfsccm_parse(const char *file, const char *text, size_t length, struct lfsccm *lfsccm,
                 struct error *err);
/* Reads the file that the configuration names, or else the one in `slurm_dir` if it is there. */
int lfsccm_load(const struct config *config, const char *slurm_dir, struct lfsccm *lfsccm,
                struct error *err);

/* Gives a configuration without PCC ids those of the line that has this machine's host name. */
int lfsccm_complete(struct config *config, struct error *err);

/* Where no node is named, every node has. */
bool lfsccm_has_cache(const struct lfsccm *lfsccm, const char *node);
