/* What the site's files say of its nodes, and of Slurm's patience. */
#pragma once

#include "slurm/ledger.h"
#include "slurm/lfsccm.h"

struct site {
    const struct config *config;
    struct lfsccm lfsccm;
    struct strings relayed; /* the nodes that have no shared mount, sorted */
};

int site_load(const struct config *config, struct site *site, struct error *err);
void site_free(struct site *site);
#define AUTO_SITE __attribute__((cleanup(site_free))) struct site

/* Adds a post for each node of the host list that Slurm shows. One that stages no data has a
 * problem; the others are open. */
int site_add_posts(const struct site *site, const char *node_list, struct run_record *run,
                   struct error *err);

/* How long the pre_run hook may take before Slurm's OtherTimeout could hold the job, and how much
 * of that is for staging. */
struct site_limits {
    int64_t hook_ms;
    int64_t stage_ms;
};

struct site_limits site_limits(const struct config *config);

/* The path of `name` beside slurm.conf, for the caller to free; or NULL. */
char *site_file(const char *name);

/* Its value in burst_buffer.conf, or "", for the caller to free; or NULL if there is no such file.
 */
char *site_burst_buffer_setting(const char *name);
